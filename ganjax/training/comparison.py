"""Several runs side by side: the settings that differ, the scores, and the curves."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ganjax.training.run_folder import Record
from ganjax.training.writers import METRICS, read_rows
from ganjax.viz import curves


@dataclasses.dataclass(frozen=True)
class Comparison:
    """In `settings` and `scores`, each name has a value for each of `runs`, or None where a run lacks it."""

    runs: list[str]
    settings: dict[str, list[Any]]
    """Those that are not the same in all runs."""
    scores: dict[str, list[float | None]]
    """By `stage/name`, those of each stage's model: its best if it goes by a score, or else its latest."""
    rows: list[dict[str, Any]] = dataclasses.field(repr=False)
    """All runs' logged metrics, each with its `run`."""

    @classmethod
    def of(cls, records: Mapping[str, Record]) -> "Comparison":
        """The comparison of these run folders, given each one's record."""
        logs = {run: read_rows(Path(run, METRICS).expanduser()) for run in records}
        settings = [_settings(record) for record in records.values()]
        return cls(
            list(records),
            {name: values for name, values in _columns(settings).items() if _differs(name, settings)},
            _columns([_scores(records[run], rows) for run, rows in logs.items()]),
            [row | {"run": run} for run, rows in logs.items() for row in rows],
        )

    def plot(self, path: Path) -> None:
        """Writes a panel for each logged number, with a line for each run."""
        curves.plot(self.rows, Path(path), by="run")

    def __str__(self) -> str:
        table = [["", *self.runs], *([name, *map(_setting, row)] for name, row in self.settings.items())]
        table += [[""] * len(table[0])] * bool(self.settings)
        table += [[name, *map(_score, row)] for name, row in self.scores.items()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _columns(each: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [other.get(name) for other in each] for values in each for name in values}


def _differs(name: str, each: list[dict[str, Any]]) -> bool:
    """A setting that is off in some runs, and that the others do not have, is no difference."""
    values = [settings[name] for settings in each if name in settings]
    return any(value != values[0] for value in values) or (len(values) < len(each) and bool(values[0]))


def _settings(record: Record) -> dict[str, Any]:
    code = {f"{name} (code)": digest[:8] for name, digest in record.code.items()}
    return {"recipe": record.recipe, **record.settings, "data (content)": record.data_fingerprint, **code}


def _scores(record: Record, rows: list[dict[str, Any]]) -> dict[str, Any]:
    found, offset = {}, 0
    for stage, length in record.lengths.items():
        scored = [row for row in rows if row["stage"] == stage and "loss" not in row]
        best, warm_up = (record.settings.get(f"{stage}.{name}") for name in ("best", "patience_after"))
        name, sign = (best or "").lstrip("-"), -1 if (best or "").startswith("-") else 1
        ranked = [row for row in scored if name in row and row["step"] > offset + (warm_up or 0)]
        chosen = max(reversed(ranked), key=lambda row: sign * row[name]) if ranked else (scored or [{}])[-1]
        found |= {f"{stage}/{key}": value for key, value in chosen.items() if key != "stage"}
        offset += length
    return found


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_setting, value))
    return str(value.get("function", value) if isinstance(value, dict) else value)


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
