"""Lines of ordinary analysis give NumPy's results after `import goarray.numpy as np`. Each ends in what is compared."""
# ruff: noqa: E501

import ast

import numpy
import pytest

import goarray as ga
import goarray.numpy

LINES = """
(table - table.mean(axis=0)) / table.std(axis=0, ddof=1)
np.percentile(price, [5, 50, 95]), np.mean([price.min(), price.max()])
np.array([price[group == g].mean() for g in np.unique(group)])
np.bincount(group, weights=price) / np.bincount(group)
np.diff(np.log(price)).std() * np.sqrt(252)
(1 - price / np.maximum.accumulate(price)).max()
np.convolve(price, np.ones(5) / 5, mode="valid")
np.lib.stride_tricks.sliding_window_view(price, 7).max(axis=-1)
np.sort(np.argpartition(price, -3)[-3:]), np.partition(price, 4)[4]
np.histogram2d(table[:, 0], table[:, 1], bins=(3, 4))
np.histogram(price, np.geomspace(50, 200, 6))
np.mean(gaps, axis=0, where=~np.isnan(gaps)), gaps.max(where=np.isfinite(gaps), initial=0)
filled = gaps.copy(); filled[np.isnan(filled)] = np.nanmedian(gaps); filled
np.where(np.isnan(gaps), np.nanmean(gaps, axis=0, keepdims=True), gaps)
gaps[~np.isnan(gaps).any(axis=1)]
np.linalg.lstsq(np.column_stack([np.ones(len(price)), table]), price, rcond=None)[0]
w, v = np.linalg.eigh(np.cov(table, rowvar=False)); w[::-1].cumsum() / w.sum()
np.polyval(np.polyfit(np.arange(40), price, 2), [40, 41])
np.vander(table[:5, 0], 3) @ [1, -2, 0.5]
np.linalg.norm(table[:, None] - table[None, :4], axis=-1).argmin(axis=1)
np.fft.rfftfreq(40, d=0.5)[np.abs(np.fft.rfft((price - price.mean()) * np.hanning(40))).argmax()]
np.eye(4)[group].T @ table
e = np.exp(table - table.max(1, keepdims=True)); e / e.sum(1)[:, np.newaxis]
np.logaddexp.reduce(table, axis=1)
counts = np.zeros((4, 2), dtype=int); np.add.at(counts, (group, (price > 100).astype(int)), 1); counts
np.add.reduceat(price, [0, 10, 25])
np.subtract.outer(price[:3], price[:4])
np.maximum(table, [0, -1, 0.5]).round(2), np.clip(price, 95, None)
np.asarray(price, np.float32).sum(), np.array(3.7).astype(np.int64)
price[np.argsort(-price)[:5]], np.argsort(np.argsort(price))
np.searchsorted(np.cumsum(price) / price.sum(), 0.5), np.digitize(price, [90, 100, 110])
values, counts = np.unique(group, return_counts=True); values[counts.argmax()]
np.isin(group, [1, 3]).nonzero()[0], np.count_nonzero(np.diff(np.sign(table[:, 0])))
x, y = np.meshgrid(np.linspace(-1, 1, 5), np.arange(3)); np.hypot(x, y) * np.sinc(x)
y, x = np.mgrid[0:3, -1:1:5j]; np.arctan2(y, x)
np.indices((2, 3)).sum(0), np.fromfunction(lambda i, j: i * j, (2, 3))
r = np.corrcoef(table.T); np.fill_diagonal(r, 0); np.abs(r).max(), r
np.block([[np.eye(2), np.zeros((2, 1))], [table[0]]])
np.tile(table[0], (2, 1)) + np.repeat([1, 2], 3).reshape(2, -1)
np.interp([0.5, 10.25], np.arange(40), price), np.gradient(price)[:3], np.trapezoid(price, dx=0.1)
np.unwrap(np.angle(np.exp(1j * np.linspace(0, 12, 20))))
with np.errstate(divide="ignore", invalid="ignore"): ratio = np.nan_to_num(table[:, 0] / group, posinf=0, neginf=0)
np.where(group != 0, price / np.maximum(group, 1), 0)
np.average(table, axis=0, weights=price), np.ptp(table, axis=0), np.median(np.abs(price - np.median(price)))
np.einsum("ni,ij,nj->n", table, np.linalg.inv(np.cov(table.T)), table)
np.take_along_axis(table, np.argsort(table, axis=1), axis=1)[:, -1], np.roll(price, 1)[:2]
np.testing.assert_allclose(np.linalg.matrix_power(np.eye(2), 3), np.identity(2)); np.array_equal(group, group.astype(float))
np.select([price < 95, price < 105], [-1, 0], default=1), np.heaviside(table[0], 0.5)
np.stack([part.mean(0) for part in np.array_split(table, 3)]), price.reshape(-1, 8).sum(axis=1).tolist()
f"{price.mean():.2f}" == f"{sum(price) / len(price):.2f}", int(np.ceil(np.log2(price.size))), np.pi * np.e
""".strip().splitlines()


def data():
    rng = numpy.random.default_rng(0)
    table = rng.normal(size=(40, 3))
    return {
        "table": table,
        "gaps": numpy.where(rng.random((40, 3)) < 0.1, numpy.nan, table),
        "price": 100 * numpy.exp(rng.normal(0, 0.03, 40).cumsum()),
        "group": rng.integers(0, 4, 40),
    }


def run(line, module, values):
    """The value of the line's last expression, or else the variable `ratio`."""
    statements, names = ast.parse(line), {"np": module, **values}
    last = ast.unparse(statements.body.pop()) if isinstance(statements.body[-1], ast.Expr) else "ratio"
    exec(ast.unparse(statements), names)
    made = eval(last, names)
    return made if isinstance(made, tuple) else (made,)


@pytest.mark.parametrize("line", LINES, ids=[line[:40] for line in LINES])
def test_a_line_gives_numpys_result(line):
    results = zip(run(line, goarray.numpy, ga.device_put(data())), run(line, numpy, data()), strict=True)
    for got, want in results:
        assert isinstance(got, ga.Array) or not isinstance(want, numpy.ndarray)
        numpy.testing.assert_allclose(
            numpy.asarray(got), want, 1e-6 if numpy.asarray(want).itemsize < 8 else 1e-10, 1e-12, strict=True
        )
