"""SciPy's stats, special and fft, and array-api-extra, which SciPy and scikit-learn are written with."""
# ruff: noqa: E501

import array_api_extra as xpx
from library_cases import cases, check
from scipy import fft, special, stats


@cases("""
    stats.zscore(X), stats.skew(X), stats.kurtosis(X), stats.sem(X), stats.zscore(gaps, nan_policy="omit")
    stats.describe(y)[1:], stats.gmean(p), stats.entropy(p), stats.rankdata(labels), stats.quantile(y, p[:3])
    stats.ttest_ind(y, z, equal_var=False), stats.ttest_1samp(X, 0.5), stats.ttest_rel(y, z).confidence_interval()
    stats.pearsonr(y, z), stats.mannwhitneyu(y, z), stats.f_oneway(y, z), stats.chisquare(p)
    special.logsumexp(X, axis=1), special.softmax(X, axis=0), special.log_softmax(X, axis=1)
    special.erf(y), special.gammaln(p), special.expit(y), special.ndtri(p), special.xlogy(p, p), special.betainc(2.0, 3.0, p)
    fft.fft(y), fft.irfft(fft.rfft(y)), fft.fft2(X), fft.fftn(X, norm="ortho"), fft.fftshift(y), fft.hfft(y), fft.dct(y)
""")
def test_scipy(source):
    check(source, {"fft": fft, "special": special, "stats": stats})


@cases("""
    xpx.at(y, labels == 1).set(0.0, copy=True), xpx.at(y.copy())[2:5].add(1.0), xpx.at(y, 0).multiply(2.0, copy=True), y
    xpx.cov(X.T), xpx.kron(X[:2], X[:2]), xpx.atleast_nd(y, ndim=3), xpx.create_diagonal(y[:3]), xpx.sinc(y), xpx.pad(X, 1)
    xpx.nunique(labels), xpx.setdiff1d(labels, flags), xpx.one_hot(labels, 3), xpx.isclose(y, z, atol=1.0), xpx.nan_to_num(gaps)
    xpx.apply_where(y > 0, y, lambda a: a**0.5, fill_value=0.0), xpx.lazy_apply(special.cbrt, y, as_numpy=True)
""")
def test_array_api_extra(source):
    check(source, {"xpx": xpx, "special": special})
