"""A DataArray of an Array computes on the device."""

import numpy as np
import xarray as xr
from library_cases import cases, check


def labelled(x):
    return xr.DataArray(x, dims=("t", "c"), coords={"t": np.arange(60), "c": list("abcd")})


@cases("""
    a.mean("t"), a.sum("t"), a.std("t", ddof=1), a.max("t"), a.median("t"), a.count("c"), a.quantile([0.1, 0.9], "t")
    a.cumsum("t"), a.argmax("t"), a.idxmax("t"), np.mean(a), np.any(a > 3)
    (a - a.mean("t")).sel(c=["b", "a"], t=slice(3, 9)).T, a[:40] + a[20:], a.reindex(t=[1, 99]), xr.ufuncs.sin(a)
    a.fillna(0), a.where(a > 0), a.dropna("t"), a.clip(0, 1), a.shift(t=1), a.diff("t"), a.pad(t=1)
    a.groupby(xr.DataArray(np.arange(60) % 3, dims="t", name="g")).mean(), a.rolling(t=5).mean(), a.coarsen(t=6).max()
    xr.concat([a, a], "r"), a.stack(s=("t", "c")).unstack(), a.sortby("t", ascending=False), xr.corr(a, a**2, "t")
    a.differentiate("t", edge_order=2), a.integrate("t"), xr.dot(a, a, dim="c"), a.weighted(a.fillna(0) ** 2).mean("t")
""")
def test_results_stay_on_the_device(source):
    with xr.set_options(use_opt_einsum=False):  # opt_einsum knows a fixed list of libraries, and gives others to NumPy
        check(f"[made.data for a in [labelled(gaps)] for made in ({source})]", globals())
