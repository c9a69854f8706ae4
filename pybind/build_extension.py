"""Builds goarray._native: gopy's bindings of the facade, and the C in ext/.

setup.py calls `build`, `build_etcd` and `write_notices`. Run as a script, it rebuilds the extension in the
source tree, and goarray-etcd too if that is missing or `--etcd` is given.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import facade_stub
import notices

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
ETCD = "goarray-etcd"

# Go compiles a package anew for each set of flags, so every command gets the same ones: code for
# a position-independent executable is that for a shared library. The tag drops gRPC's web pages.
_FLAGS = "-buildvcs=false -trimpath -buildmode=pie -tags=grpcnotrace"


class BuildError(Exception):
    """A tool is missing or failed."""


def build(target: Path) -> None:
    """Write the extension module for the running interpreter to `target`."""
    _check_tools()
    # Inside the module, so that it may import internal packages; `./...` skips it.
    work = HERE / f"_gen-{sys.implementation.cache_tag}"
    shutil.rmtree(work, ignore_errors=True)
    try:
        _go_tool("gopy", "gen", "-no-make", "-no-warn", "-name", "native", "-vm", sys.executable,
                 "-output", str(work), "goarray/pybind/facade")  # fmt: skip
        _adapt_go(work / "native.go")
        _generate_c(work)
        for source in [*(HERE / "ext").iterdir(), *(HERE / "internal" / "bridge").glob("*.h")]:
            shutil.copy(source, work)
        library = work / "out" / "native.so"
        _go("build", "-buildmode=c-shared", "-o", str(library), f"-ldflags={_link_flags(work)}",
            f"./{work.relative_to(ROOT)}")  # fmt: skip
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # writing over a loaded library crashes its process
        shutil.move(library, target)
        facade_stub.write(target.parent)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def build_etcd(package: Path) -> None:
    """Write the executable that process 0 of a job starts into the package's folder."""
    _check_tools()
    package.mkdir(parents=True, exist_ok=True)
    _go("build", "-C", "goarray/distributed/etcd", "-ldflags=-s -w", "-o", str(package / ETCD), ".")


def write_notices(package: Path) -> None:
    """Write the licences of what the extension and goarray-etcd link into the package's folder."""
    linked = [
        _go("list", "-C", folder, "-deps", "-f", notices.MODULE_FORMAT, *packages)
        for folder, packages in [
            (".", ["./pybind/facade", "github.com/go-python/gopy/gopyh"]),
            ("goarray/distributed/etcd", ["."]),
        ]
    ]
    (package / notices.NAME).write_text(notices.text(Path(_go("env", "GOROOT").strip()), linked))


def _check_tools() -> None:
    if sys.platform != "linux":
        raise BuildError(f"goarray runs on Linux only, and this is {sys.platform}")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BuildError("goarray needs the GIL, and this Python is a free-threaded build; use the ordinary build")
    if not shutil.which("go"):
        raise BuildError(
            "building goarray needs Go 1.26 or later, and `go` is not on PATH. "
            "Install it from https://go.dev/dl/, or install a built wheel, which needs no Go."
        )
    compiler = _go("env", "CC").split()[0]
    if not shutil.which(compiler):
        raise BuildError(
            f"building goarray needs a C compiler, and `{compiler}` is not on PATH. "
            "Install gcc or set CC, or install a built wheel, which needs no compiler."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise BuildError("building goarray needs Python's C headers; install your system's python3-dev package")


def _go(*args: str, unset: tuple[str, ...] = ()) -> str:
    flags = f"{os.environ.get('GOFLAGS', '')} {_FLAGS}"
    environment = {"GOGC": "400", **os.environ, "CGO_ENABLED": "1", "GOFLAGS": flags}  # GOGC speeds the compiler up
    return _run(["go", *args], ROOT, {name: value for name, value in environment.items() if name not in unset})


def _go_tool(*args: str) -> None:
    """Run a generator, which is built for this machine even when GOARCH and CC are set for another."""
    target, host = _go("env", "GOARCH", "GOHOSTARCH").split()
    _go("tool", *args, unset=("GOARCH", "CC") if target != host else ())


def _run(command: list[str], folder: Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"`{' '.join(command)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _edit(text: str, pattern: str, replacement: str) -> str:
    edited, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    if not count:
        raise BuildError(f"gopy's output has nothing that matches {pattern!r}; check its version in go.mod")
    return edited


def _adapt_go(path: Path) -> None:
    """Drop gopy's link to libpython, and leave the GIL to GA_CROSS."""
    import numpy

    includes = " ".join(f'"-I{folder}"' for folder in (sysconfig.get_path("include"), numpy.get_include()))
    text = _edit(path.read_text(), r"^#cgo LDFLAGS:.*\n", "")
    text = _edit(text, r"^#cgo CFLAGS:.*$", f"#cgo CFLAGS: -std=gnu11 -Wall -DNDEBUG {includes}")
    text = _edit(text, r"^.*\b_saved_thread\b.*\n", "")
    path.write_text(text)
    _go_tool("goimports", "-w", str(path))


def _generate_c(work: Path) -> None:
    """Run gopy's pybindgen script, and send each of its calls through GA_CROSS."""
    script = _edit((work / "build.py").read_text(), r"^mod\.add_function\(.*\n?", "")  # its unused slice helpers
    script = _edit(script, r'"native_go\.h"', '"_cgo_export.h"')
    script = _edit(
        script,
        r"^(?=mod\.generate)",
        "mod.add_include('\"cross.h\"')\n"
        "mod.after_init.write_code('if (ga_module_ready(m) < 0) { Py_DECREF(m); return NULL; }')\n",
    )
    _run([sys.executable, "-c", script], work)
    wrappers = work / "native.c"
    wrappers.write_text(
        _edit(wrappers.read_text(), r"^( *)(retval = facade_.*);$", r"\1retval = 0;\n\1(void)GA_CROSS_FROM_HERE(\2);")
    )


def _link_flags(work: Path) -> str:
    """Export only the entry point, so that another Go extension's symbols cannot mix with ours."""
    exports = work / "exports.map"
    exports.write_text("{ global: PyInit__native; local: *; };\n")
    return f"-s -w -extldflags '\"-Wl,--version-script={exports}\"'"


if __name__ == "__main__":
    in_tree = ROOT / "python" / "goarray"
    try:
        build(in_tree / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}")
        if "--etcd" in sys.argv or not (in_tree / ETCD).exists():
            build_etcd(in_tree)
    except BuildError as error:
        sys.exit(str(error))
