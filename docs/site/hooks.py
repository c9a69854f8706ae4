"""MkDocs's hooks. They add the pages that have no file in docs/: the README, the examples and the API reference."""

import importlib
import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
REFERENCE = "reference/"
LANGUAGES = {".py": "python", ".go": "go", ".mlir": "text"}


class Tidy(griffe.Extension):
    """Adapts the source's habits to mkdocstrings."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:  # "low, high: ..." describes two names, and a space would start a type
            names = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)
            obj.docstring.value = names.sub(lambda found: found[0].replace(", ", ",\xa0"), obj.docstring.value)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        init = cls.members.get("__init__")
        if init and re.search(r"\) -> \w+:\n\s+raise TypeError", init.source):  # users do not call this class
            del cls.members["__init__"]
        if cls.docstring:  # an attribute with no docstring gets no entry, so the class names it
            told = re.findall(r"\w+", " ".join(re.findall(r"(?m)^    ([\w, \xa0]+):", cls.docstring.value)))
            bare = [n for n, a in cls.attributes.items() if not (n.startswith("_") or a.docstring or n in told)]
            if bare:
                cls.docstring.value += f"\n\nIt has `{'`, `'.join(bare)}`."


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {
        "index.md": (ROOT / "README.md").read_text().replace("](docs/", "](").replace("](LICENSE)", "](license.md)")
    }
    pages["license.md"] = f"# Licence\n\n```text\n{(ROOT / 'LICENSE').read_text()}```\n"
    pages |= example_pages()
    source = griffe.load("goarray", search_paths=[ROOT / "python"], allow_inspection=False, resolve_aliases=True)
    for path in navigated(config.nav):
        if path.startswith(REFERENCE):
            module = importlib.import_module(path.removeprefix(REFERENCE).removesuffix(".md"))
            pages[path] = "\n\n".join(reference(module, source))
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Points links to the repository's examples at their pages."""

    def page(link: re.Match[str]) -> str:
        return f"](examples/{Path(link[1] or 'index').stem}.md)"

    return re.sub(r"\]\((?:\.\./)?examples(?:/([\w.]+))?\)", page, markdown)


def navigated(nav: Any) -> Iterator[str]:
    if isinstance(nav, str):
        yield nav
    else:
        for entry in nav.values() if isinstance(nav, dict) else nav:
            yield from navigated(entry)


def example_pages() -> dict[str, str]:
    """A page for each script, notebook and folder of examples/, and one that lists them."""
    pages, index = {}, "# Examples\n\nThese are the files of `examples/`.\n\n| Example | Does |\n|---|---|\n"
    for path in sorted((ROOT / "examples").iterdir()):
        if path.suffix == ".ipynb":
            cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_text())["cells"]]
            text = "\n\n".join(f"```python\n{cell}\n```" if kind == "code" else cell for kind, cell in cells)
            summary = cells[0][1].split("\n\n")[1]
        elif parts := listed(path):
            text = f"# {path.name}\n\n" + "\n\n".join(map(listing, parts))
            summary = " ".join(part.read_text().splitlines()[0].strip('"') for part in parts if part.suffix == ".py")
        else:
            continue
        pages[f"examples/{path.stem}.md"] = f"---\nsearch: {{boost: 0.3}}\n---\n{text}"  # after the manual's pages
        index += f"| [{path.name}]({path.stem}.md) | {summary} |\n"
    return pages | {"examples/index.md": index}


def listed(path: Path) -> list[Path]:
    """A folder's sources, or a script and the program of the same name."""
    if path.is_dir():
        parts = list(path.iterdir())
    else:
        parts = list(path.parent.glob(f"{path.stem}.*")) if path.suffix == ".py" else []
    return sorted((p for p in parts if p.suffix in LANGUAGES), key=lambda p: (p.suffix != ".py", p.name))


def listing(path: Path) -> str:
    return f'````{LANGUAGES[path.suffix]} title="{path.relative_to(ROOT)}"\n{path.read_text()}````'


def reference(module: ModuleType, source: Any) -> Iterator[str]:
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=lambda name: name.strip("_").lower())}
    entries = {name: entry(module, name, source) for name, value in values.items() if not inspect.ismodule(value)}
    links = [f"[`{name}`](#{module.__name__}.{name})" for name, text in entries.items() if text]
    yield f"# {module.__name__}\n\n{inspect.getdoc(module)}"
    yield " ".join(links) + "\n{ data-search-exclude }"
    yield from filter(None, entries.values())
    if others := [f"`{name}`" for name, text in entries.items() if not text]:
        yield f"## Constants, dtypes and NumPy's own names\n\n{', '.join(others)}"


def entry(module: ModuleType, name: str, source: Any) -> str | None:
    """mkdocstrings shows what the source defines. A name that is only assigned is described from its value."""
    path, value = f"{module.__name__}.{name}", getattr(module, name)
    heading, own_name = f"## {name} {{#{path}}}", getattr(value, "__name__", name)
    if own_name != name and own_name in module.__all__ and getattr(module, own_name) is value:
        return f"{heading}\n\nAnother name for [`{own_name}`](#{module.__name__}.{own_name})."
    if (written := definition(source, path)) and not written.is_attribute:
        return f"::: {path}"
    if not getattr(value, "__module__", "").startswith("goarray"):
        return None
    if inspect.isfunction(value):
        signature = re.sub(r"\bgoarray[\w.]*\.", "", str(inspect.signature(value)))
        return f"{heading}\n\n```python\n{name}{signature}\n```\n\n{inspect.getdoc(value)}"
    if inspect.isclass(value):
        return f"{heading}\n\nAnother name for [`goarray.{own_name}`][goarray.{own_name}]."
    if path == "goarray.config":
        options = "{heading: config, toc_label: config, merge_init_into_class: false}"
        return f"[](){{#{path}}}\n\n::: {value.__module__}.Config\n    options: {options}"
    return f"{heading}\n\n{inspect.getdoc(value)}"


def definition(source: Any, path: str) -> Any:
    """What the source says of a name, or None if it is another package's or is assigned with others."""
    try:
        found = source[path.removeprefix("goarray.")]
        return found.final_target if found.is_alias else found
    except (KeyError, griffe.AliasResolutionError):
        return None
