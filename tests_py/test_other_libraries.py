"""Arrays as the arguments of other libraries."""

import numpy as np
import polars as pl
import pyarrow as pa
from einops import array_api as einops
from matplotlib.figure import Figure

import goarray as ga

HOST = np.arange(12.0).reshape(4, 3)


def test_matplotlib_plots_a_matrix_by_columns():
    x, axes = ga.device_put(HOST), Figure().subplots()
    assert [line.get_ydata()[0] for line in axes.boxplot(x)["medians"]] == list(np.median(HOST, 0))
    assert len(axes.violinplot(x)["bodies"]) == 3
    np.testing.assert_array_equal(axes.hist(x)[0], axes.hist(HOST)[0])


def test_pyarrow_takes_a_vector():
    x = ga.device_put(HOST[0])
    assert pa.array(x).equals(pa.array(HOST[0]))
    assert pa.array(x, pa.float32()).type == pa.float32()
    assert pa.table({"a": x}).to_pydict() == {"a": [0, 1, 2]}


def test_polars_takes_a_vector_or_a_matrix():
    x = ga.device_put(HOST[0])
    assert pl.Series(x).equals(pl.Series(HOST[0]), check_dtypes=True)
    assert pl.DataFrame({"a": x}).equals(pl.DataFrame({"a": HOST[0]}))
    assert pl.DataFrame(ga.device_put(HOST)).equals(pl.DataFrame(HOST))


def test_einops_works_through_the_standard():
    np.testing.assert_array_equal(einops.rearrange(ga.device_put(HOST), "a b -> (b a)"), HOST.T.ravel())
