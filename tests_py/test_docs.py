import importlib.util
import os
import re

import pytest
from support import ROOT, run_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# For each framework that the test extra lacks, the package that an example which imports it needs.
OPTIONAL = {"torch": "torchax", "transformers": "transformers", "keras": "keras", "flax": "flax", "equinox": "equinox"}
QUIET_DOWNLOAD = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_VERBOSITY": "error", "TRANSFORMERS_VERBOSITY": "error"}


def examples(page):
    """Each block, together with those after it that start with `# continued`."""
    found = []
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        found.append(found.pop() + code if code.startswith("# continued") else code)
    return found


EXAMPLES = [pytest.param(code, id=page.stem) for page in PAGES for code in examples(page)]


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_example_runs_quietly(code, tmp_path, monkeypatch):
    needed = [package for name, package in OPTIONAL.items() if re.search(rf"(?m)^(import|from) .*\b{name}\b", code)]
    if missing := [package for package in needed if not importlib.util.find_spec(package)]:
        pytest.skip(f"needs {', '.join(missing)}")
    environment = {"JAX_ENABLE_X64": None} if needed else {}  # Keras warns of it
    if "transformers" in needed:
        if not os.environ.get("GOARRAY_TEST_MINILM"):
            pytest.skip("downloads a model; set GOARRAY_TEST_MINILM")
        environment |= QUIET_DOWNLOAD
    monkeypatch.chdir(tmp_path)
    assert run_process("-c", code, timeout=300 if needed else 60, **environment).stderr == ""
