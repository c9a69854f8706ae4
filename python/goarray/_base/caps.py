"""Whether the system allows Go's runtime what it takes to start. Refused, that would end the process."""

import os
import resource
import threading

_MIB = 1 << 20
_THREADS = 10  # the runtime's first ones, and some for it to grow
_FEW_THREADS = 4096  # under a higher cap they are not worth a trial
# The resource, its field in /proc/self/statm, what the runtime takes of it besides stacks, its name and ulimit's flag.
_MEMORY = [
    (resource.RLIMIT_AS, 0, 1400 * _MIB, "address space", "-v"),
    (resource.RLIMIT_DATA, 5, 128 * _MIB, "writable memory", "-d"),
]


def prepare() -> None:
    """Raise unless the extension can be loaded."""
    stacks = _THREADS * (_cap(resource.RLIMIT_STACK) or 8 * _MIB)
    for kind, field, need, name, flag in _MEMORY:
        if (cap := _cap(kind)) is None or not (pages := _words("/proc/self/statm")):
            continue
        left = max(cap - int(pages[field]) * resource.getpagesize(), 0)
        if left < need + stacks:
            raise MemoryError(
                f"goarray: starting takes {(need + stacks) // _MIB} MiB of {name}, but the process has "
                f"{left // _MIB} left of its {cap // _MIB}; raise ulimit {flag}"
            )
        if kind == resource.RLIMIT_AS:
            _limit_arenas(left - need)
    caps = [_cap(resource.RLIMIT_NPROC), *(int(n) for n in _words("/sys/fs/cgroup/pids.max") if n.isdigit())]
    if any(cap is not None and cap < _FEW_THREADS for cap in caps) and (started := _try_threads()) < _THREADS:
        raise RuntimeError(
            f"goarray: starting takes {_THREADS} threads, and the system allows this process {started} more; "
            "raise ulimit -u or the container's limit on processes"
        )


def _cap(kind: int) -> int | None:
    soft, _ = resource.getrlimit(kind)
    return None if soft == resource.RLIM_INFINITY else soft


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


def _limit_arenas(room: int) -> None:
    """Keep malloc's arenas to an eighth of the room.

    glibc reserves 64 MiB for each new thread, up to eight times for each core, for as long as any is left.
    """
    allowed = max(room // 8 // (64 * _MIB), 1)
    chosen = "MALLOC_ARENA_MAX" in os.environ or "arena_max" in os.environ.get("GLIBC_TUNABLES", "")
    if not chosen and allowed < 8 * (os.cpu_count() or 1):
        import ctypes  # noqa: PLC0415  (slow to import)

        m_arena_max = -8
        ctypes.CDLL(None).mallopt(m_arena_max, allowed)


def _try_threads() -> int:
    if not threading.main_thread().is_alive():  # Python starts none at exit, though Go may
        return _THREADS
    gate, started = threading.Event(), []
    try:
        for _ in range(_THREADS):
            (thread := threading.Thread(target=gate.wait)).start()
            started.append(thread)
    except RuntimeError:
        pass
    finally:
        gate.set()
    for thread in started:
        thread.join()
    return len(started)
