"""Keeps Orbax from configuring the process's logging."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def unchanged() -> Iterator[None]:
    """Lends a root logger without handlers the one that Python uses when there is none.

    Otherwise absl, which Orbax logs through, gives it one for good, and the user's own `logging.basicConfig`
    then does nothing.
    """
    with contextlib.ExitStack() as stack:
        if not logging.root.handlers and logging.lastResort:
            logging.root.addHandler(logging.lastResort)
            stack.callback(logging.root.removeHandler, logging.lastResort)
        yield
