"""Usage, bouts and transitions, and groups compared with animals as the samples."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ganjax.gmvae.pose.study import Labelled

COLUMNS = ("animal", "group", "cluster", "usage", "seconds", "bouts", "mean_bout_seconds")


@dataclasses.dataclass(frozen=True, eq=False)
class Animal:
    """All of one animal's recordings in one group."""

    name: str
    group: str
    bouts: list[np.ndarray]
    """For each cluster, its bouts' lengths in seconds."""
    transitions: np.ndarray
    """How often a bout of the row's cluster led straight into one of the column's."""

    @property
    def usage(self) -> np.ndarray:
        """Each cluster's share of the time that has a cluster."""
        seconds = np.array([lengths.sum() for lengths in self.bouts])
        return seconds / seconds.sum()


def by_animal(results: Sequence[Labelled], clusters: int) -> list[Animal]:
    """The recordings, pooled by animal and group."""
    pooled = collections.defaultdict(list)
    for result in results:
        pooled[result.recording.group, result.recording.animal].append(result)
    animals = []
    for (group, name), own in sorted(pooled.items(), key=lambda item: item[0]):
        kinds, seconds = map(np.concatenate, zip(*map(_bouts, own), strict=True))
        transitions = np.zeros((clusters + 1, clusters + 1), int)  # -1 counts in the last row and column
        np.add.at(transitions, (kinds[:-1], kinds[1:]), 1)
        animals.append(
            Animal(name, group, [seconds[kinds == c] for c in range(clusters)], transitions[:-1, :-1])
        )
    return animals


def _bouts(result: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Each bout's cluster and seconds, and a last one of -1 that parts this recording from the next."""
    clusters = np.append(result.clusters, -1)
    starts = np.flatnonzero(np.diff(clusters, prepend=-2))
    return clusters[starts], np.diff(starts, append=len(clusters)) / result.recording.fps


def rows(animals: Sequence[Animal]) -> Iterator[tuple]:
    """The rows under `COLUMNS`."""
    for animal in animals:
        for cluster, (usage, lengths) in enumerate(zip(animal.usage, animal.bouts, strict=True)):
            mean = round(lengths.mean(), 4) if len(lengths) else None
            yield (
                animal.name,
                animal.group,
                cluster,
                round(usage, 6),
                round(lengths.sum(), 4),
                len(lengths),
                mean,
            )


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    usage: dict[str, np.ndarray]
    """For each group, (animals, clusters)."""
    test: str
    """The test's name, or why none was made."""
    p: np.ndarray | None = None
    q: np.ndarray | None = None
    """`p`, adjusted for the number of clusters by Benjamini and Hochberg's method."""


def compare(animals: Sequence[Animal]) -> Comparison | None:
    """Rank tests of each cluster's usage between groups, paired if every animal is in every group."""
    members = collections.defaultdict(list)
    for animal in sorted(animals, key=lambda animal: (animal.group, animal.name)):
        if animal.group:
            members[animal.group].append(animal)
    if len(members) < 2:
        return None
    from scipy import stats

    usage = {group: np.array([animal.usage for animal in own]) for group, own in members.items()}
    names = [tuple(animal.name for animal in own) for own in members.values()]
    paired = len(set(names)) == 1
    if min(map(len, names)) < 2:
        return Comparison(usage, "No test was made, as a group has only one animal")
    if not paired and len(set().union(*names)) < sum(map(len, names)):
        return Comparison(usage, "No test was made, as some animals are in several groups and others are not")
    name, test = {
        (False, True): ("Mann-Whitney U test", stats.mannwhitneyu),
        (False, False): ("Kruskal-Wallis test", stats.kruskal),
        (True, True): ("Wilcoxon signed-rank test, paired by animal", stats.wilcoxon),
        (True, False): ("Friedman test, paired by animal", stats.friedmanchisquare),
    }[paired, len(members) == 2]

    def p_value(*samples: np.ndarray) -> float:
        alike = all(np.array_equal(samples[0], s) for s in samples) or not np.ptp(np.concatenate(samples))
        return 1.0 if alike else float(test(*samples).pvalue)

    p = np.array([p_value(*samples) for samples in zip(*(table.T for table in usage.values()), strict=True)])
    return Comparison(usage, name, p, stats.false_discovery_control(p))
