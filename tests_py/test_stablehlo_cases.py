"""Runs StableHLO's own test programs, from the folder that GOARRAY_STABLEHLO_CASES names.

They are not part of the project, so without that folder they are skipped. Each ends in a
`check.*` call, which no plugin has; here `main` returns that call's operands instead.
"""

import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import goarray as ga

FOLDER = os.environ.get("GOARRAY_STABLEHLO_CASES")
CASES = sorted(Path(FOLDER).glob("*.mlir")) if FOLDER else []
CHECK = re.compile(r"stablehlo\.custom_call @check\.(\w+)\((.*?)\).*? : \((.*)\) -> \(\)\n")


def returning_checks(text):
    checks = CHECK.findall(text)
    values, types = (", ".join(check[i] for check in checks) for i in (1, 2))
    before, after = CHECK.sub("", text[: text.rindex("stablehlo.custom_call @check.")]), CHECK.split(text)[-1]
    before = re.sub(r"(@main\(\)) ->.*\{$", rf"\1 -> ({types}) {{", before, count=1, flags=re.MULTILINE)
    return before + re.sub(r"return .*", f"return {values} : {types}", after, count=1), [check[0] for check in checks]


def assert_close(actual, expected):
    """Within 3 units in the last place, as `check.expect_close` allows."""
    if actual.dtype.kind == "c":
        assert_close(actual.real, expected.real)
        assert_close(actual.imag, expected.imag)
        return
    info = ml_dtypes.finfo(actual.dtype)
    np.testing.assert_allclose(
        actual.astype("f8"), expected.astype("f8"), rtol=3 * float(info.eps), atol=float(info.tiny)
    )


@pytest.mark.skipif(not FOLDER, reason="GOARRAY_STABLEHLO_CASES names no folder")
@pytest.mark.parametrize("path", CASES or [Path(FOLDER or "absent")], ids=lambda path: path.stem)
def test_case(client, path):
    program, kinds = returning_checks(path.read_text())
    results = ga.device_get(ga.compile(program)())
    assert kinds
    for kind, actual, expected in zip(kinds, results[::2], results[1::2], strict=True):
        if kind == "expect_close":
            assert_close(actual, expected)
        else:
            tolerance = {"expect_eq": 0, "expect_almost_eq": 1e-3}[kind]
            wide = complex if tolerance or "float" in actual.dtype.name else actual.dtype
            if tolerance:
                np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol=0, atol=tolerance)
            else:
                np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide))
