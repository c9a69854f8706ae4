"""What import-linter cannot check: that modules load in one order, and that C enters Python in one place."""

import ast
import graphlib
import importlib.util
import re

from support import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts): path
    for path in (ROOT / "python" / "goarray").rglob("*.py")
}


def loaded_with(module):
    """The modules that it imports outside functions and TYPE_CHECKING."""
    for node in ast.parse(MODULES[module].read_text()).body:
        if isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from MODULES.keys() & {source, *(f"{source}.{alias.name}" for alias in node.names)}


def test_no_modules_import_each_other():
    """Two threads that enter such a cycle at different modules can fail, or get one that is half made."""
    assert len([*graphlib.TopologicalSorter({name: [*loaded_with(name)] for name in MODULES}).static_order()]) > 100


def test_c_imports_only_the_hooks():
    source = "".join(path.read_text() for path in (ROOT / "pybind" / "ext").iterdir())
    assert re.findall(r"PyImport_\w+\((.*?)\)", source) == ['"goarray._hooks"']
