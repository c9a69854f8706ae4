import importlib.util
import re

import pytest
from support import ROOT, run_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# For each framework that the test extra lacks, the package that an example which imports it needs.
OPTIONAL = {"torch": "torchax", "keras": "keras", "flax": "flax", "equinox": "equinox"}
EXAMPLES = [
    pytest.param(code, id=page.stem)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_example_runs_quietly(code):
    needed = [package for name, package in OPTIONAL.items() if re.search(rf"(?m)^(import|from) .*\b{name}\b", code)]
    if missing := [package for package in needed if not importlib.util.find_spec(package)]:
        pytest.skip(f"needs {', '.join(missing)}")
    environment = {"JAX_ENABLE_X64": None} if needed else {}  # Keras warns of it
    assert run_process("-c", code, **environment).stderr == ""
