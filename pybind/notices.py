"""Gathers the licences of the Go code that the wheel's binaries link, which ask to go with them."""

import re
from collections.abc import Iterable
from pathlib import Path

NAME = "THIRD_PARTY_NOTICES.txt"
# For `go list -deps -f`: each package's module, unless that is the standard library or one of ours.
MODULE_FORMAT = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
_NOTICE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|PATENTS)(\.(md|txt))?", re.IGNORECASE)


def text(go_root: Path, listings: Iterable[str]) -> str:
    """The notices of Go itself, and of the modules that those outputs of `go list` name."""
    modules = dict(line.split("\t") for listing in listings for line in listing.splitlines() if line)
    parts = ["goarray's extension and goarray-etcd contain the following software.\n"]
    for name, folder in [("The Go standard library and runtime", str(go_root)), *sorted(modules.items())]:
        files = sorted(path for path in Path(folder).iterdir() if _NOTICE.fullmatch(path.name))
        if not files and folder != str(go_root):  # a distribution may keep Go's licence elsewhere
            raise LookupError(f"the module {name} has no licence file")
        parts += [f"{'=' * 80}\n{name}\n", *(path.read_text(errors="replace") for path in files)]
    return "\n".join(parts)
