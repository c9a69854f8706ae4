"""Adds the Go extension and goarray-etcd to the package that pyproject.toml describes."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

sys.path.insert(0, str(Path(__file__).resolve().parent / "pybind"))

import build_extension


class BuildWithGo(build_ext):
    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name)).resolve()
        try:
            build_extension.build(target)
            build_extension.build_etcd(target.parent)
            build_extension.write_notices(target.parent)
        except build_extension.BuildError as error:
            raise CompileError(str(error)) from None

    def copy_extensions_to_source(self) -> None:
        """For an editable install, which would otherwise take only the extension."""
        super().copy_extensions_to_source()
        self.copy_file(str(Path(self.build_lib, "goarray", build_extension.ETCD)), str(Path("python", "goarray")))


setup(ext_modules=[Extension("goarray._native", sources=[])], cmdclass={"build_ext": BuildWithGo})
