"""The site's reference and `help` show docstrings, so each public function, class, method and property has one."""

import functools
import inspect

from test_api import is_ours, public_api

import goarray as ga


def test_each_public_name_has_a_docstring():
    paths = {line.partition("(")[0] for line in public_api()}
    checked, bare = 0, []
    for path in sorted(paths):
        *owners, name = path.split(".")[1:]
        owner = functools.reduce(getattr, owners, ga)
        value = inspect.getattr_static(owner, name, None)
        value = getattr(value, "__func__", value)
        is_code = (inspect.isroutine(value) or inspect.isclass(value)) and is_ours(value)
        if not name.startswith("_") and (is_code or isinstance(value, property)):
            checked += 1
            if not value.__doc__:
                bare.append(path)
    assert bare == []
    assert checked > 800
