"""Tables written for spreadsheets, in which users' text stays text."""

import csv
import math
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ganjax.io import files
from ganjax.types import PathLike

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes a UTF-8 CSV file atomically. Numbers stay numbers; None and NaN are empty cells.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    with (
        files.atomic(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, int | float | numbers.Real):
        return None if math.isnan(value) else value
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) else text
