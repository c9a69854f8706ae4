"""A line of progress on stderr, for a terminal or a notebook."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

DELAY = 0.5  # seconds before the line first appears
_INTERVAL = 0.2


def is_watched() -> bool:
    """Whether a person is likely to be looking at stderr."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def progress(label: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """Show `done()` out of `total` bytes while the block runs, if it takes long."""
    ended = threading.Event()

    def draw(end: str) -> None:
        count = min(done(), total)
        bar = "#" * (20 * count // total)
        print(
            f"\r{label} [{bar:<20}] {count / 1e6:,.0f} of {total / 1e6:,.0f} MB", end=end, file=sys.stderr, flush=True
        )

    def show() -> None:
        if ended.wait(DELAY):
            return
        draw("")
        while not ended.wait(_INTERVAL):
            draw("")
        draw("\n")

    thread = threading.Thread(target=show, name="goarray progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
