"""What the tests of goarray.torch share. Importing it skips them where the torch extra is missing."""

import importlib.util

import pytest

if not importlib.util.find_spec("torchax"):
    pytest.skip("needs the torch extra", allow_module_level=True)

torch = pytest.importorskip("torch")
nn, Dim = torch.nn, torch.export.Dim


def module_of(forward):
    return type("Case", (nn.Module,), {"forward": forward})()
