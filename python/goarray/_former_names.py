"""Finds private modules by the names that they once had.

A pickle names the module that defines a function or a class, so a module that moves needs an entry here.
"""

import importlib.machinery
from types import ModuleType

_MOVED_INTO = {
    "_base": "config errors",
    "_core": "array assembly client cuda deferred device dlpack_import files guards hlo_sharding layout mesh "
    "operators raw sharding topology transfer",
    "_programs": "callback_table executable ffi_targets handlers",
    "_exports": "exported",
    "_processes": "cross_host job process_arrays",
    "_trace": "tracing",
    "_transforms": "control_flow ffi_call host_callbacks jit",
}
_HOMES = {f"goarray._{name}": [f"{layer}.{name}"] for layer, names in _MOVED_INTO.items() for name in names.split()}
_HOMES |= {"goarray._drawing": ["_core.drawing", "_core.array"], "goarray._memory": ["_core.client"]}


class Finder:
    """It goes last in `sys.meta_path`, where only an import that would fail reaches it."""

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        """Leaves it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        for home in _HOMES[module.__name__]:
            vars(module).update(vars(importlib.import_module(f"goarray.{home}")) | vars(module))
