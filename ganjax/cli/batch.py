"""How a command that works through many files ends."""

import sys
from collections.abc import Collection, Iterable

from ganjax.types import listing


def finish(results: Iterable[object], failed: Collection[str], done: int) -> int:
    """Prints the results and then the failures, and returns the exit status. `done` counts the successes."""
    for result in results:
        print(str(result).encode(errors="backslashreplace").decode())  # a file's name may be any bytes
    if failed:
        print(listing(f"ganjax: {len(failed)} of {len(failed) + done} failed", failed), file=sys.stderr)
    return int(bool(failed))
