"""A job's results as tables, which its CSV files and its report are both made from."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import description, stability, summary
from ganjax.gmvae.pose.annotations import Labels
from ganjax.gmvae.pose.labelling import Labelled
from ganjax.metrics import clusters as metrics

Rows = Iterator[tuple]
"""The columns' names, and then each row."""
Annotations = Mapping[str, Mapping[str, Labels]]
"""By the recording's name, and then by column."""
NAMES = (
    "clusters",
    "examples",
    "recordings",
    "bouts",
    "transitions",
    "groups",
    "tests",
    "fits",
    "agreement",
    "labels",
)
"""The tables beside `usage`, which is the summary."""


@dataclasses.dataclass(frozen=True, eq=False)
class Tables:
    """Each of `NAMES`, and `usage`, is a method that gives `Rows`."""

    model: Clusterer
    results: Sequence[Labelled]
    annotations: Annotations
    _made: dict[str, list[tuple]] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @functools.cached_property
    def animals(self) -> list[summary.Animal]:
        return summary.by_animal(self.results, self.model.clusters)

    @functools.cached_property
    def comparison(self) -> summary.Comparison | None:
        return summary.compare(self.animals)

    @functools.cached_property
    def typical(self) -> list[list[description.Example]]:
        return description.examples(self.results, self.model.clusters)

    @functools.cached_property
    def lengths(self) -> list[np.ndarray]:
        """For each cluster, all its bouts' seconds."""
        return list(map(np.concatenate, zip(*(animal.bouts for animal in self.animals), strict=True)))

    @property
    def names(self) -> list[str]:
        """Those of `NAMES` that apply."""
        applies = {
            "groups": self.comparison,
            "tests": self.comparison and self.comparison.results,
            "fits": "fits" in stability.record(self.model),
            "agreement": self._pairs,
            "labels": self._pairs,
        }
        return [name for name in NAMES if applies.get(name, True)]

    def rows(self, name: str) -> list[tuple]:
        """A table's `Rows`, with its fractions rounded."""
        if name not in self._made:
            self._made[name] = [tuple(map(_rounded, row)) for row in getattr(self, name)()]
        return self._made[name]

    def usage(self) -> Rows:
        yield "animal", "group", "cluster", "usage", "seconds", "bouts", "mean_bout_seconds", "unknown"
        for animal in self.animals:
            for cluster, (usage, lengths) in enumerate(zip(animal.usage, animal.bouts, strict=True)):
                mean = lengths.mean() if len(lengths) else None
                yield (
                    animal.name,
                    animal.group,
                    cluster,
                    usage,
                    lengths.sum(),
                    len(lengths),
                    mean,
                    animal.unknown,
                )

    def clusters(self) -> Rows:
        seconds, record = np.array([x.sum() for x in self.lengths]), stability.record(self.model)
        columns: dict[str, Any] = {
            "cluster": range(self.model.clusters),
            "usage": seconds / seconds.sum(),
            "median_bout_seconds": [np.median(x) if len(x) else None for x in self.lengths],
            **description.measures(self.results, self.model.clusters, self.model.inputs.pose),
            **({"stability": record["stability"]} if "stability" in record else {}),
        }
        yield tuple(columns)
        yield from zip(*columns.values(), strict=True)

    def examples(self) -> Rows:
        yield "cluster", "recording", "start_frame", "stop_frame"
        for cluster, own in enumerate(self.typical):
            for x in own:
                start = x.result.cleaned.first_frame + x.start
                yield cluster, x.result.recording.name, start, start + x.frames - 1

    def recordings(self) -> Rows:
        shifts = [f"{kind}_shift" for kind in self.results[0].shifts]
        yield (
            "recording",
            "animal",
            "group",
            "frames",
            "fps",
            "unknown",
            "partly_hidden",
            *shifts,
            "warning",
            "notes",
        )
        for r in self.results:
            x, hidden = r.recording, np.mean(r.cleaned.known & ~r.cleaned.visible.all(1))
            facts = x.name, x.animal, x.group, len(r.clusters), float(x.fps), np.mean(r.clusters < 0), hidden
            yield *facts, *r.shifts.values(), r.warning, ". ".join(r.cleaned.notes)

    def bouts(self) -> Rows:
        yield "recording", "animal", "group", "cluster", "start_frame", "stop_frame", "seconds"
        for r in self.results:
            x = r.recording
            for cluster, row, frames in np.transpose(summary.Bouts.of(r)).tolist():
                start = r.cleaned.first_frame + row
                yield x.name, x.animal, x.group, cluster, start, start + frames - 1, frames / x.fps

    def transitions(self) -> Rows:
        yield "animal", "group", "from_cluster", "to_cluster", "count", "probability"
        for animal in self.animals:
            for (a, b), count in np.ndenumerate(animal.transitions):
                if a != b:
                    total = animal.transitions[a].sum()
                    yield animal.name, animal.group, a, b, count, count / total if total else None

    def groups(self) -> Rows:
        assert self.comparison
        yield "cluster", "group", "animals", "mean", "sd", "median"
        for i, cluster in enumerate(self.shares):
            for group, table in self.comparison.shares.items():
                x = table[:, i]
                yield cluster, group, len(x), x.mean(), x.std(ddof=1) if len(x) > 1 else None, np.median(x)

    def tests(self) -> Rows:
        assert self.comparison
        yield "cluster", "statistic", "effect_size", "p", "q", "test", "effect_measure"
        for cluster, result in zip(self.shares, self.comparison.results, strict=True):
            yield cluster, *result, self.comparison.test, self.comparison.measure

    def fits(self) -> Rows:
        record = stability.record(self.model)
        yield "clusters", "seed", "ari", "chosen"
        for count, seed, agreement in record["fits"]:
            yield count, seed, agreement, int((count, seed) == (self.model.clusters, record["seed"]))

    def agreement(self) -> Rows:
        yield "column", "recording", "frames", "unknown", "ami", "purity"
        for column, own in self._pairs.items():
            for name, (labels, clusters) in ({"": _joined(own)} | (own if len(own) > 1 else {})).items():
                ami, purity = metrics.agreement(labels, clusters)["ami"], metrics.purity(labels, clusters)
                yield column, name, len(labels), np.mean(clusters < 0), ami, purity

    def labels(self) -> Rows:
        yield "column", "label", "cluster", "frames", "share_of_cluster", "share_of_label"
        for column, own in self._pairs.items():
            labels, clusters = _joined(own)
            texts, labels = np.unique(labels, return_inverse=True)
            counts = np.zeros((len(texts), self.model.clusters + 1), int)
            np.add.at(counts, (labels, clusters), 1)
            of_cluster, of_label = (
                counts / np.maximum(counts.sum(0), 1),
                counts / counts.sum(1, keepdims=True),
            )
            for (i, c), count in np.ndenumerate(counts):
                yield column, texts[i], self.shares[c], count, of_cluster[i, c], of_label[i, c]

    @property
    def shares(self) -> list[int | str]:
        """The names of `Animal.shares`."""
        return [*range(self.model.clusters), "unknown"]

    @functools.cached_property
    def _pairs(self) -> dict[str, dict[str, tuple[np.ndarray, np.ndarray]]]:
        """By column and then by recording, the labels and the clusters of the frames that have a label."""
        found: dict[str, dict] = collections.defaultdict(dict)
        for r in self.results:
            for column, spans in self.annotations.get(r.recording.name, {}).items():
                labels = spans.of(r.cleaned.first_frame, len(r.clusters))
                if (given := labels != "").any():
                    found[column][r.recording.name] = labels[given], r.clusters[given]
        return found


def _rounded(x: Any) -> Any:
    return float(f"{x:.7g}") if isinstance(x, float | np.floating) else x


def _joined(pairs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    labels, clusters = map(np.concatenate, zip(*pairs.values(), strict=True))
    return labels, clusters
