"""Ctrl-C and SIGTERM, held back until the loop is between steps."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ganjax.training import hosts


def obey(number: int) -> None:
    """Raises `KeyboardInterrupt` or `SystemExit` for a signal's number, and nothing for 0."""
    if number:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], int]]:
    """Yields a function that gives the number of the first signal to have come, or 0.

    When the block ends, every process obeys a signal that came to any. A second Ctrl-C raises at once.
    Off the main thread, signals are left alone.
    """
    received: list[int] = []

    def first() -> int:
        return received[0] if received else 0

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield first
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    obey(max(hosts.exchange(first())))
