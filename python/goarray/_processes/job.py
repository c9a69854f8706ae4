"""Joining a job, and what its processes share besides arrays."""

from __future__ import annotations

import atexit
import base64
import os
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Self

from .._base import extension as ext
from .._base.errors import StatusCode, XlaRuntimeError
from .._base.options import as_integer, as_seconds
from .._base.paths import PACKAGE
from .._core.client import Client, Member, search_path
from .._core.defaults import defaults

_ETCD = os.path.join(PACKAGE, "goarray-etcd")


def _as_text(op: str, name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{op}: {name} is a {type(value).__name__}; want a str")
    if "\0" in value:
        raise ValueError(f"{op}: {name} has a null character; want text without one")
    return value


def _finalize_mpi(pid: int) -> None:
    if os.getpid() == pid:
        ext.native.facade_FinalizeMPI()


class Store:
    """Keys and values that every process of a group sees, for as long as the group lasts."""

    __module__ = "goarray.distributed"

    def __init__(self, member: ext.native.Handle) -> None:
        self._member = member

    def set(self, key: str, value: bytes | str, *, allow_overwrite: bool = False) -> None:
        """Give a key its value; text is stored as UTF-8. A key that has one raises ALREADY_EXISTS."""
        if not isinstance(value, bytes | bytearray | memoryview | str):
            raise TypeError(f"set: the value is a {type(value).__name__}; want bytes or a str")
        blob = ext.native.blob(value.encode() if isinstance(value, str) else bytes(value))
        ext.native.facade_StoreSet(self._member, _as_text("set", "the key", key), blob, bool(allow_overwrite))

    def get(self, key: str, timeout: float | None = None) -> bytes:
        """Wait until the key has a value, for the job's timeout or that many seconds."""
        return self._get(key, True, as_seconds("get", "timeout", timeout))

    def try_get(self, key: str) -> bytes | None:
        """The key's value, or None if it has none yet."""
        try:
            return self._get(key, False, 0.0)
        except XlaRuntimeError as error:
            if error.code != StatusCode.NOT_FOUND:
                raise
        return None

    def _get(self, key: str, wait: bool, seconds: float) -> bytes:
        blob = ext.native.facade_StoreGet(self._member, _as_text("get", "the key", key), wait, seconds)
        return ext.native.blob_bytes(ext.native.Handle(blob))

    def list(self, prefix: str = "") -> dict[str, bytes]:
        """The entries whose keys start with `prefix`, in the order of their keys."""
        entries = ext.decode(ext.native.facade_StoreList(self._member, _as_text("list", "the prefix", prefix)))
        return {key: base64.b64decode(value or "") for key, value in entries.items()}

    def delete(self, key: str) -> None:
        """Remove a key, if it is there."""
        ext.native.facade_StoreDelete(self._member, _as_text("delete", "the key", key))


class Group(Member):
    """One member's end of a group whose clients form one topology: `Client(group=...)`."""

    __module__ = "goarray.distributed"

    def __init__(self, handle: int, process_id: int, num_processes: int) -> None:
        self._handle = ext.native.Handle(handle)
        self.process_id = process_id
        self.num_processes = num_processes
        self.store = Store(self._handle)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: process {self.process_id} of {self.num_processes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied; each process joins for itself")


def in_memory_group(num_processes: int) -> list[Group]:
    """The members of a group that lies within this process, and needs no etcd.

    Calls that wait for all members, such as making a client, take a thread for each.
    """
    count = as_integer("in_memory_group", "num_processes", num_processes, 1)
    if count > 1024:
        raise ValueError(f"in_memory_group: num_processes is {count}; want at most 1024")
    return [Group(handle, i, count) for i, handle in enumerate(ext.decode(ext.native.facade_InMemoryGroup(count)))]


class Job(Group):
    """This process's part in a job. Making one waits until every process has joined.

    `initialize` makes one together with the default client. A job is closed at exit, or
    aborted if that is by an exception, and so it is at the end of a `with` block.

    Args:
        coordinator_address: "host:port", where process 0 starts an etcd, or
            "etcd://host:port/job-name" for an existing cluster. This and the next two
            default to what `python -m goarray launch`, torchrun, mpiexec or srun has set.
        num_processes: The number of processes in the job.
        process_id: This one's number, from 0.
        secret: The same text in every process, required off loopback. By default GOARRAY_JOB_SECRET.
        listen_host: The host to listen on. By default the address that reaches the coordinator.
        timeout: The seconds to wait for other processes, unless a call has its own. By default 300.
        heartbeat_timeout: The seconds of silence after which a process counts as dead. By default 30.
    """

    __module__ = "goarray.distributed"

    def __init__(
        self,
        coordinator_address: str | None = None,
        num_processes: int | None = None,
        process_id: int | None = None,
        *,
        secret: str | None = None,
        listen_host: str | None = None,
        timeout: float | None = None,
        heartbeat_timeout: float | None = None,
    ) -> None:
        op = "initialize"
        explicit = None not in (coordinator_address, num_processes, process_id)
        options = {} if explicit else ext.decode(ext.native.facade_JobEnvironment())
        for field, name, text in (
            ("Coordinator", "coordinator_address", coordinator_address),
            ("Secret", "secret", secret),
            ("ListenHost", "listen_host", listen_host),
        ):
            if text is not None:
                options[field] = _as_text(op, name, text)
        if num_processes is not None:
            options["ProcessCount"] = as_integer(op, "num_processes", num_processes, 1)
        if process_id is not None:
            options["ProcessIndex"] = as_integer(op, "process_id", process_id, 0)
        options["Timeout"] = round(1e9 * as_seconds(op, "timeout", timeout))
        options["HeartbeatTimeout"] = round(1e9 * as_seconds(op, "heartbeat_timeout", heartbeat_timeout))
        options["EtcdExecutable"] = os.environ.get("GOARRAY_ETCD") or _ETCD
        options["SearchPath"] = os.pathsep.join(search_path())
        atexit.unregister(_finalize_mpi)
        atexit.register(_finalize_mpi, os.getpid())  # before the job's own, so that it runs after it
        handle = ext.native.facade_JoinJob(ext.encode(options))
        super().__init__(handle, options["ProcessIndex"], options["ProcessCount"])
        self._pid = os.getpid()
        self._closed = self._watches_sigterm = False
        self._earlier_handler: Any = None
        atexit.register(self._end_at_exit)

    def barrier(self, name: str = "", timeout: float | None = None, process_ids: Iterable[int] | None = None) -> None:
        """Wait until all processes, or the given ones, have reached the barrier of that name.

        A name can be used again. If one waiter times out, all raise an error that names
        the late processes, and so do those when they come.
        """
        op = "barrier"
        among = None if process_ids is None else [as_integer(op, "a process id", i, 0) for i in process_ids]
        if among == []:
            raise ValueError(f"{op}: process_ids is empty; want a list with this process, or None for all")
        seconds = as_seconds(op, "timeout", timeout)
        ext.native.facade_Barrier(self._handle, _as_text(op, "the name", name), ext.encode(among), seconds)

    def reached_preemption_sync_point(self, step: int) -> bool:
        """Whether to save and stop now. Every process calls this at each of the same, increasing steps.

        After any process gets a notice, it turns true at one step in all of them. The first call on
        the main thread makes SIGTERM such a notice, which then no longer ends the process.
        """
        step = as_integer("reached_preemption_sync_point", "the step", step, 0)
        if not self._watches_sigterm and threading.current_thread() is threading.main_thread():
            self._watches_sigterm, self._earlier_handler = True, signal.signal(signal.SIGTERM, self._on_sigterm)
        return ext.native.facade_ReachedSyncPoint(self._handle, step)

    def _on_sigterm(self, number: int, frame: object) -> None:
        if os.getpid() == self._pid and self._watches_sigterm and self._is_running():
            self.notify_preemption()
        elif self._earlier_handler in (signal.SIG_DFL, None):  # in a forked child, or after the job
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if callable(self._earlier_handler):
            self._earlier_handler(number, frame)

    def notify_preemption(self) -> None:
        """Give every process notice that this one will be stopped soon."""
        ext.native.facade_NotifyPreemption(self._handle)

    def check(self) -> None:
        """Raise the job's failure, if it has failed or is closed. This makes no request."""
        ext.native.facade_CheckJob(self._handle)

    def _is_running(self) -> bool:
        try:
            self.check()
        except XlaRuntimeError:
            return False
        return True

    def close(self) -> None:
        """Leave the job once all sends are received. A process 0 that started etcd waits for the others."""
        atexit.unregister(self._end_at_exit)
        self._closed = True
        ext.native.facade_CloseJob(self._handle)

    def abort(self, reason: str) -> None:
        """Fail every wait in every process with the reason, and close the job."""
        atexit.unregister(self._end_at_exit)
        self._closed = True
        ext.native.facade_AbortJob(self._handle, ext.encode(str(reason)))

    def _end(self, error: BaseException | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        else:
            self.abort(f"{type(error).__name__}: {error}".removesuffix(": "))

    def _end_at_exit(self) -> None:
        if os.getpid() == self._pid:  # at a prompt, the last exception has not ended anything
            self._end(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._end(error)


_current: tuple[Job, Client] | None = None
_lock = threading.Lock()


def initialize(
    coordinator_address: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    local_device_ids: int | Sequence[int] | None = None,
    *,
    secret: str | None = None,
    listen_host: str | None = None,
    timeout: float | None = None,
    heartbeat_timeout: float | None = None,
) -> Job:
    """Join a job, and start a default client that has the devices of all its processes.

    Call it in every process, before any other use of devices. `local_device_ids` are the GPUs
    that this process takes: by default all that it sees, or one of its own if other processes
    of the job see them too. The other arguments are those of `Job`.
    """
    global _current
    gpus = _visible_gpus(local_device_ids)
    with _lock:
        if _current is not None and _current[0]._closed:
            defaults.forget(_current[1])
            _current = None
        if _current is not None:
            raise RuntimeError("initialize: this process is in a job already; call shutdown first")
        if "client" in vars(defaults):
            raise RuntimeError(
                "initialize: the default client has started without the other processes' devices; "
                "call initialize before any other use of devices"
                # A GPU plugin keeps the devices of its first client, even a closed one.
                + ", or close goarray.default_client() first"
                * (defaults.client.platform == "cpu")
            )
        job = Job(
            coordinator_address,
            num_processes,
            process_id,
            secret=secret,
            listen_host=listen_host,
            timeout=timeout,
            heartbeat_timeout=heartbeat_timeout,
        )
        try:
            client = Client(options=None if gpus is None else {"visible_devices": gpus}, group=job)
        except BaseException as error:
            job._end(error)
            raise
        defaults.use(client)
        _current = job, client
        return job


def _visible_gpus(ids: int | Sequence[int] | None) -> list[int] | None:
    if ids is None:
        return None
    listed = ids if isinstance(ids, Iterable) else [ids]
    return [as_integer("initialize", "a local device id", i, 0) for i in listed]


def is_initialized() -> bool:
    """Whether `initialize` has been called, and `shutdown` has not since."""
    return _current is not None


def current_job() -> Job:
    """The job that `initialize` returned."""
    if _current is None:
        raise RuntimeError("this process is not in a job; call goarray.distributed.initialize first")
    return _current[0]


def shutdown() -> None:
    """Close the job of `initialize`, if any. Its arrays stay readable, and a new default client will start."""
    global _current
    with _lock:
        current, _current = _current, None
    if current is not None:
        defaults.forget(current[1])
        current[0].close()
