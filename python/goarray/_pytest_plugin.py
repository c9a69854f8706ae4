"""Fixtures for pytest, registered through an entry point. They load nothing until a test asks for one."""

from __future__ import annotations

import contextlib
import gc
import sys
import time
from collections.abc import Iterator
from typing import Any

import pytest

import goarray

from ._core.defaults import defaults, open_clients

_PATIENCE = 2.0  # seconds for a callback that holds an array to run


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "goarray(**options): run the test with a fresh Client of those arguments")


def _options(node: pytest.Item | pytest.Collector) -> dict[str, Any]:
    options: dict[str, Any] = {"platform_or_plugin_path": "cpu"}
    for marker in reversed(list(node.iter_markers("goarray"))):  # the closest wins
        if marker.args:
            pytest.fail(f"the goarray marker got {marker.args}; want keywords, such as device_count=8", pytrace=False)
        options |= marker.kwargs
    return options


@contextlib.contextmanager
def _fresh_default(options: dict[str, Any]) -> Iterator[goarray.Client]:
    earlier = vars(defaults).get("client")
    with goarray.Client(**options) as client:
        defaults.use(client)
        yield client
    if earlier is not None and not earlier.closed:
        defaults.use(earlier)


@pytest.fixture(autouse=True)
def _goarray_marker(request: pytest.FixtureRequest) -> None:
    """Gives a marked test its client, whether or not it asks for it."""
    if request.node.get_closest_marker("goarray"):
        request.getfixturevalue("goarray_client")


@pytest.fixture(scope="module")
def goarray_module_client(request: pytest.FixtureRequest) -> Iterator[goarray.Client]:
    """One client for all of a module's tests, and so for arrays that they share. `pytestmark` gives its arguments."""
    with _fresh_default(_options(request.node)) as client:
        yield client


@pytest.fixture
def goarray_client(request: pytest.FixtureRequest) -> Iterator[goarray.Client]:
    """A fresh client, which is the default one during the test and is closed after it.

    It is a CPU client. A marker gives its arguments: `@pytest.mark.goarray(device_count=8)`.
    A test that uses `goarray_module_client`, through another fixture perhaps, gets that one.
    """
    options = _options(request.node)
    if "goarray_module_client" not in request.fixturenames:
        with _fresh_default(options) as client:
            yield client
    elif options == (shared := _options(request.node.getparent(pytest.Module))):
        yield request.getfixturevalue("goarray_module_client")
    else:
        pytest.fail(
            f"the test's goarray marker asks for {options}, and goarray_module_client has {shared}", pytrace=False
        )


@pytest.fixture
def goarray_no_leaks(request: pytest.FixtureRequest) -> Iterator[None]:
    """Fails a test after which arrays that it made are still alive."""
    if "goarray_client" in request.fixturenames:
        request.getfixturevalue("goarray_client")  # so that it is closed, which frees all, only after the check
    before = _array_counts()
    yield
    if hasattr(sys, "last_value"):  # the test failed, and pytest keeps its frames
        return
    deadline = time.monotonic() + _PATIENCE
    while leaked := sum(max(count - before.get(token, 0), 0) for token, count in _array_counts().items()):
        if time.monotonic() > deadline:
            pytest.fail(f"{leaked} goarray array(s) made by the test are still alive", pytrace=False)
        gc.collect()
        time.sleep(0.01)


def _array_counts() -> dict[str, int]:
    return {token: client.stats()["arrays"] for token, client in list(open_clients.items())}
