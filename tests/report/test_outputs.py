"""The report's inputs and its forms: text, JSON and HTML."""

import json
import pickle
from html.parser import HTMLParser

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from sklearn_skd import EnergyTwoSampleTest, explain_difference, two_sample_test

SCRIPT = '"><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    return [
        pd.DataFrame(
            {
                "<b>": rng.normal(shift, size=120),
                "level": rng.choice(["a", "b", SCRIPT][: 2 + shift], 120),
                "<i>_id": np.arange(120),
            },
            index=[f"<u>{row}" for row in range(120)],
        )
        for shift in (0, 1)
    ]


@pytest.fixture(scope="module")
def report(samples):
    return explain_difference(*samples, names=("<em>", SCRIPT), random_state=0)


def test_the_verdict_is_the_test_with_its_interval(report, samples):
    result = two_sample_test(*(s.drop(columns="<i>_id") for s in samples), random_state=0)
    assert (report.result.pvalue, report.result.distance) == (result.pvalue, result.distance)
    assert report.interval == result.confidence_interval()
    assert "95% interval" in str(report) and "<i>_id: an identifier" in str(report)


def test_findings_are_a_table_largest_first(report):
    table = pd.DataFrame(report.findings)
    assert list(table) == ["column", "kind", "distance", "pvalue_adjusted", "text"]
    assert set(table["column"]) == {"<b>", "level"}
    assert table["distance"].is_monotonic_decreasing and (table["pvalue_adjusted"] <= 0.05).all()
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert stored["findings"]["text"] == table["text"].tolist()
    assert stored["typical_rows"]["row"][0].startswith("<u>")
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()


def test_the_page_stands_alone_and_names_stay_text(report, tmp_path):
    html = report.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == html
    for page in (Page(html), Page(report._repr_html_())):
        assert not {"b", "i", "u", "em", "script", "link", "img"} & set(page.tags)
        assert not {"src", "href"} & page.attributes
        assert all(text in page.text for text in report.findings["text"])
        assert page.tags.count("figure") == len(report.findings["text"])
    assert "body" not in page.tags


def test_polars_gives_the_same_report(report, samples):
    frames = [pl.DataFrame(sample.to_dict("list")) for sample in samples]
    other = explain_difference(*frames, names=("<em>", SCRIPT), random_state=0)
    assert other.findings["text"] == report.findings["text"]


def test_genes_are_named_and_the_design_comes_from_obs(rng):
    cells = pd.DataFrame({"batch": np.tile(["p", "q"], 50)}).rename(index="cell {}".format)
    genes = pd.DataFrame(index=list("abcde"))
    counts = (rng.poisson(0.5 + rise * np.eye(5)[3], (100, 5)) for rise in (0, 2))
    samples = [anndata.AnnData(sparse.csr_matrix(own), obs=cells, var=genes) for own in counts]
    report = explain_difference(*samples, strata="batch", random_state=0)
    assert report.findings["text"][0].startswith("d is higher in the second sample (for the same b")
    assert report.typical_rows["row"][0].startswith("cell ")


def test_no_finding_is_said_plainly(rng):
    before, after = rng.normal(size=(2, 30, 3))
    report = explain_difference(before, after, random_state=0)
    assert report.verdict == "No difference was found between the samples."
    assert pd.DataFrame(report.findings).empty and "figure" not in Page(report.to_html()).tags
    with pytest.raises(ValueError, match="alpha"):
        explain_difference(before, after, alpha=5)


def test_a_thinly_spread_change_has_typical_rows_from_the_witness(rng):
    before, after = rng.normal(size=(2, 8, 400))
    report = explain_difference(
        before, after + 0.5, estimator=EnergyTwoSampleTest(), random_state=0
    )
    assert report.verdict.endswith("a pair or a segment accounts for it.")
    assert len(report.typical_rows["row"]) == 6


def test_a_column_that_names_the_samples_is_pointed_out(rng):
    samples = [pd.DataFrame({"month": month, "x": rng.normal(size=40)}) for month in (1, 7)]
    report = explain_difference(*samples, random_state=0)
    assert "always 7, against always 1" in report.findings["text"][0]
    assert "If it only names the samples, drop it." in report.notes[0]


@pytest.mark.parametrize("change", [lambda X: X + 1, lambda X: 3 * X, lambda X: X + np.eye(4)[2]])
def test_a_printed_result_names_no_kernel_and_no_kind(rng, change):
    before, after = rng.normal(size=(2, 80, 4))
    result = two_sample_test(before, change(after), random_state=0)
    assert "a difference was found" in str(result) and "strongest in" in str(result)
    assert not any(word in str(result) for word in ("gamma", "scores", "location", "spread", "["))
    result.estimator.pvalue_note_ = "multiplied by 3"
    assert "multiplied by 3" in str(result)
