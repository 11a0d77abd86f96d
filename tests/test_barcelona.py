import datetime
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_skd import SupKernelTwoSampleTest, two_sample_test
from sklearn_skd.exceptions import KernelScaleWarning

SCRIPT = Path(__file__).parents[1] / "docs" / "examples" / "barcelona.py"
read_years = runpy.run_path(str(SCRIPT))["read_years"]


@pytest.fixture(scope="module")
def periods(data_folder):
    years, curves = read_years(data_folder / "barcelona_tmax.csv.gz")
    return curves[years < 1982], curves[years >= 1982]


def test_the_papers_recipe(periods):
    paper = SupKernelTwoSampleTest.from_paper(random_state=0)
    result = two_sample_test(*periods, estimator=paper)
    assert result.statistic == pytest.approx(0.046336, abs=5e-7)
    assert result.estimator.best_kernel_.params["gamma"] == pytest.approx(1e-4)
    assert result.pvalue == 1 / 5001
    with pytest.warns(KernelScaleWarning, match="misses the scale"):
        two_sample_test(*(10 * period for period in periods), estimator=paper)


@pytest.mark.parametrize(("unit", "origin"), [(1.8, 32), (1, 273.15), (10, 0)])
def test_the_default_gives_one_answer_in_every_unit(periods, unit, origin):
    celsius = two_sample_test(*periods, random_state=0)
    other = two_sample_test(*(unit * period + origin for period in periods), random_state=0)
    assert other.pvalue == celsius.pvalue
    assert other.statistic == pytest.approx(celsius.statistic, rel=1e-6)
    assert other.distance == pytest.approx(celsius.distance, rel=1e-6)
    assert celsius.confidence_interval().low > 0


def write_station(path, **changed):
    """Eight years in NOAA's layout. Each day's value is 15 °C plus its month."""
    days = [datetime.date(1978, 1, 1) + datetime.timedelta(n) for n in range(8 * 365 + 2)]
    fields = {
        f"d{day:%Y%m%d}": (str(day), f"{150 + 10 * day.month:5}", ",,E") for day in days
    } | changed
    lines = [f'"SP000008181","{d}","BARCELONA, SP","{v}","{a}"' for d, v, a in fields.values()]
    path.write_text("\n".join(['"STATION","DATE","NAME","TMAX","TMAX_ATTRIBUTES"', *lines]))
    return path


def test_noaas_layout(tmp_path):
    years, curves = read_years(
        write_station(
            tmp_path / "station.csv",
            d19790131=("1979-01-31", "    0", ",I,E"),
            d19790610=("1979-06-10", "", ""),
            d19800229=("1980-02-29", "  400", ",,E"),
        )
    )
    assert years.tolist() == list(range(1978, 1986))
    assert curves[1, 30] == 16.5
    curves[1, 30] = 16
    np.testing.assert_array_equal(curves, np.tile(curves[0], (8, 1)))


@pytest.mark.parametrize(
    ("date", "value", "message"),
    [
        ("1990-01-01", "9999", "implausible"),
        ("1/2/1990", "125", "YYYY"),
        ("1978-01-01", "7", "station"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, date, value, message):
    with pytest.raises(ValueError, match=message):
        read_years(write_station(tmp_path / "station.csv", extra=(date, value, "")))


@pytest.mark.parametrize(
    ("unit", "scale", "zero", "digits"), [("F", 0.18, 32, 0), ("C", 0.1, 0, 1)]
)
def test_noaas_other_units(data_folder, tmp_path, unit, scale, zero, digits):
    table = pd.read_csv(data_folder / "barcelona_tmax.csv.gz")
    table["TMAX"] = (table["TMAX"] * scale + zero).round(digits)
    table.to_csv(tmp_path / "export.csv", index=False)
    with pytest.raises(ValueError, match=f"implausible. Try --unit {unit}$"):
        read_years(tmp_path / "export.csv")
    years, curves = read_years(tmp_path / "export.csv", unit)
    change = curves[years >= 1982].mean() - curves[years < 1982].mean()
    assert change == pytest.approx(0.80, abs=0.01)
