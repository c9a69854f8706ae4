"""The default client, and the others that are open. Importing this loads no NumPy."""

from __future__ import annotations

import os
import threading
import weakref

import goarray  # for Client, which is built on the modules that need a default one

open_clients: weakref.WeakValueDictionary[str, goarray.Client] = weakref.WeakValueDictionary()  # by token


class _FromDefaultClient:
    """An attribute that starts the client if it is not set. `__getattr__` would slow every read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, defaults: _Defaults, owner: type) -> object:
        with defaults._lock:
            if "client" not in vars(defaults):
                defaults.use(goarray.Client())
            return vars(defaults)[self._name]


class _Defaults:
    """The default client, started on first use. The extension reads `_sharding`."""

    client: goarray.Client = _FromDefaultClient()  # type: ignore[assignment]
    _sharding: goarray.Sharding = _FromDefaultClient()  # type: ignore[assignment]

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._others: dict[str, goarray.Client] = {}  # of other platforms, by the name that started each

    def use(self, client: goarray.Client) -> None:
        vars(self).update(client=client, _sharding=client.local_devices()[0]._sharding)

    def of_platform(self, name: str) -> goarray.Client:
        with self._lock:
            for key, client in [(None, self.client), *self._others.items()]:
                if name.lower() in (key, client.platform, client.local_devices()[0].platform):
                    return client
            client = self._others[name.lower()] = goarray.Client(name)
            return client

    def forget(self, client: goarray.Client) -> None:
        with self._lock:
            self._others = {key: other for key, other in self._others.items() if not other.closed}
            if vars(self).get("client") is client:
                del self.client, self._sharding


defaults = _Defaults()
# A thread that held the lock does not exist in a forked child, which must get its error.
os.register_at_fork(after_in_child=lambda: vars(defaults).update(_lock=threading.RLock()))
