"""Several runs side by side: the settings that differ, the scores, and the curves."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ganjax.io import files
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
        """The comparison of these run folders, given their records. Each goes by its name, or its path."""
        names = {run: Path(run).absolute().name for run in records}
        names = names if len(set(names.values())) == len(names) else {run: run for run in records}
        logs = {run: read_rows(files.local(run) / METRICS) for run in records}
        return cls(
            list(names.values()),
            _differences([_settings(record) for record in records.values()]),
            _columns([_scores(records[run], rows) for run, rows in logs.items()]),
            [row | {"run": names[run]} for run, rows in logs.items() for row in rows],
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


def _differences(each: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """A setting that some runs merely lack is left out if it is off, or if its group is listed already."""
    found: dict[str, list[Any]] = {}
    for name, row in _columns(each).items():
        first, *others = present = [settings[name] for settings in each if name in settings]
        explained = name.startswith(tuple(f"{key}." for key in found))
        added = len(present) < len(each) and first and not explained
        if added or any(value != first for value in others):
            found[name] = row
    return found


def _settings(record: Record) -> dict[str, Any]:
    """With a digest for the data and for any code, and without the settings of stages that are skipped."""
    skipped = tuple(
        k.removesuffix("steps") for k, v in record.settings.items() if k.endswith(".steps") and v == 0
    )
    code = {f"{name}.digest": digest[:8] for name, digest in record.code.items()}
    found = {"recipe": record.recipe, **record.settings, "data.digest": record.data_fingerprint, **code}
    return {k: v for k, v in found.items() if not k.startswith(skipped) or k.endswith(".steps")}


def _scores(record: Record, rows: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    offset = 0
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
    return (
        str(value.get("function", value)).partition(".<locals>")[0] if isinstance(value, dict) else str(value)
    )


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
