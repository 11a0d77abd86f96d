import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.utils import estimator_checks

from sklearn_skd import EnergyTwoSampleTest, TableEncoder
from sklearn_skd.exceptions import SkippedColumnsWarning


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "age": [30, np.nan, 34, 32],
            "town": ["Vic", "Olot", None, "Vic"],
            "size": pd.Categorical(["S", "L", "S", "S"], ["S", "M", "L"]),
            "wait": pd.to_timedelta([1, 2, 3, 4], unit="min"),
        }
    )


def test_scikit_learns_checks():
    estimator_checks.check_estimator(TableEncoder())
    for name in (
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform",
    ):
        getattr(estimator_checks, f"check_{name}")("TableEncoder", TableEncoder())


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_the_matrix_by_hand(table, hold, sparse):
    encoder = TableEncoder(sparse_output=sparse)
    values = encoder.fit_transform(hold(table))
    expected = {
        "age": [30, 32, 34, 32],
        "age is missing": [0, np.std([30, 32, 34]), 0, 0],
        "town=Olot": [0, 1, 0, 0],
        "town=Vic": [1, 0, 0, 1],
        "town is missing": [0, 0, 1, 0],
        "size=S": [1, 0, 1, 1],
        "size=L": [0, 1, 0, 0],
        "wait": [60, 120, 180, 240],
    }
    names = encoder.get_feature_names_out()
    assert sorted(names) == sorted(expected)
    np.testing.assert_allclose(
        values.toarray() if sparse else values, pd.DataFrame(expected)[names]
    )
    assert encoder.columns_["town"][:4] == ("category", range(2, 5), ("Olot", "Vic"), 4)
    assert [c.kind for c in encoder.columns_.values()][::3] == ["number", "duration"]


def test_new_levels_and_new_gaps(table):
    encoder = pickle.loads(pickle.dumps(TableEncoder().fit(table)))
    new = pd.DataFrame({"age": ["?"], "town": ["Reus"], "size": [None], "wait": [np.nan]})
    np.testing.assert_allclose(encoder.transform(new), [[32, 1.632993, 0, 0, 0, 0, 0, 150]], 1e-6)
    with pytest.raises(ValueError, match="'age' holds dates"):
        encoder.transform(new.assign(age=pd.Timestamp("2026-01-01")))


CELLS = st.sampled_from([None, np.nan, 1, 1.0, 2.5, "1", "a", "?", ""])


@given(st.lists(CELLS, max_size=12), st.lists(CELLS, min_size=1, max_size=6))
def test_a_row_is_encoded_alone_as_in_company(fitted, new):
    encoder = TableEncoder(skip_identifiers=False).fit(pd.DataFrame({"x": [1, *fitted]}))
    together = encoder.transform(pd.DataFrame({"x": new}, dtype=object))
    alone = [encoder.transform(pd.DataFrame({"x": [cell]}, dtype=object))[0] for cell in new]
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", [1, 2, 3, "4+"] * 10, "category"),
        ("x", ["1", "2", "3", " ", "?"] * 10, "number"),
        ("x", [*map(str, range(0, 18, 2)), "90+"] * 4, "category"),
        ("x", [*map(str, range(0, 20, 2)), "90+"] * 4, "number"),
        ("x", ["02139", *map(str, range(10000, 10024, 2))] * 4, "category"),
        ("x", np.arange(19), "number"),
        ("x", np.arange(20), None),
        ("x", np.arange(20.0), "number"),
        ("x", np.tile(np.arange(20), 5), None),
        ("x", np.tile(np.arange(20), 6), "number"),
        ("x", [f"v{i}" for i in range(1000)] * 3, "category"),
        ("x", [f"v{i}" for i in range(1001)] * 3, None),
        ("x", pd.Categorical([f"v{i}" for i in range(1001)]), "category"),
        ("x", pd.Categorical(["2026-01-01", "2026-01-02"]), "category"),
        ("store_id", [1, 2, 3] * 5, None),
        ("store_id", pd.Categorical([1, 2, 3] * 5), "category"),
        ("valid", [1, 2, 3] * 5, "number"),
    ],
)
def test_kinds(name, values, kind):
    frame = pd.DataFrame({name: values, "other": 0.5})
    if kind:
        assert TableEncoder().fit(frame).columns_[name].kind == kind
    else:
        with pytest.warns(SkippedColumnsWarning):
            assert list(TableEncoder().fit(frame).skipped_) == [name]


def test_many_levels_stay_sparse(rng):
    frame = pd.DataFrame({"shop": pd.Categorical(rng.integers(5000, size=20_000)), "x": 1.0})
    tracemalloc.start()
    values = TableEncoder().fit_transform(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert issparse(values) and values.nnz == 40_000
    assert peak < 10 * 2**20


def test_names_that_collide_or_are_not_text():
    frame = pd.DataFrame({"a": ["b", "c"], "a=b": [1.0, 2.0], 0: [3.0, 4.0]})
    encoder = TableEncoder().fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["a=b", "a=c", "a=b'", "0"]
    np.testing.assert_array_equal(
        encoder.transform(frame[[0, "a=b", "a"]]), encoder.transform(frame)
    )


def test_an_estimator_keeps_its_encoder(table):
    X, y = pd.concat([table] * 5), np.arange(20) % 2
    with config_context(transform_output="pandas"):
        test = EnergyTwoSampleTest().fit(X, y)
        scores = test.decision_function(X)
    alone = [test.decision_function(table[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(alone, scores[:4])
    assert test.predict(X).tolist() == y.tolist() and test.score(X, y) > 3
    assert (test.n_features_in_, list(test.encoder_.columns_)) == (4, list(table))
    test.fit(np.arange(20.0)[:, None], y)
    assert not hasattr(test, "encoder_") and not hasattr(test, "feature_names_in_")
