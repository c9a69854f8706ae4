"""Fixtures for pytest, registered through an entry point. They load nothing until a test asks for one."""

from __future__ import annotations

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
    config.addinivalue_line("markers", "goarray(**options): the arguments of the Client that goarray_client gives")


@pytest.fixture
def goarray_client(request: pytest.FixtureRequest) -> Iterator[goarray.Client]:
    """A fresh client, which is the default one during the test and is closed after it.

    It is a CPU client. A marker gives its arguments: `@pytest.mark.goarray(device_count=8)`.
    """
    options: dict[str, Any] = {"platform_or_plugin_path": "cpu"}
    for marker in reversed(list(request.node.iter_markers("goarray"))):  # the closest wins
        options |= marker.kwargs
    earlier = vars(defaults).get("client")
    with goarray.Client(**options) as client:
        defaults.use(client)
        yield client
    if earlier is not None and not earlier.closed:
        defaults.use(earlier)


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
