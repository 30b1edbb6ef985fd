"""Choosing among fits with several seeds and numbers of clusters, and what a model keeps of that."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ganjax.gmvae.model import Clusterer
from ganjax.metrics import clusters as metrics

STABLE = 0.8
"""The mean adjusted Rand index between seeds at which a number of clusters counts as stable."""
Fit = tuple[int, int]
"""A number of clusters, and a seed."""


def choose(fits: Mapping[Fit, np.ndarray]) -> tuple[Fit, dict[Fit, float], list[float]]:
    """From each fit's clusters for the same frames, the fit to keep.

    Its number of clusters is the largest that is `STABLE`, or else the most stable. Its seed is the one that
    agrees best with the others.

    Returns:
        The fit; each fit's mean adjusted Rand index with the other seeds'; and for each of its clusters, the
        mean Jaccard index with the closest cluster of each other seed.
    """
    from sklearn.metrics import adjusted_rand_score

    pairs = {
        (a, b): adjusted_rand_score(fits[a], fits[b])
        for a, b in itertools.combinations(fits, 2)
        if a[0] == b[0]
    }
    agreement = {fit: float(np.mean([x for pair, x in pairs.items() if fit in pair])) for fit in fits}
    means = {count: np.mean([x for fit, x in agreement.items() if fit[0] == count]) for count, _ in fits}
    count = max(
        (count for count in means if means[count] >= STABLE), default=max(means, key=means.__getitem__)
    )
    seeds = [fit for fit in fits if fit[0] == count]
    best = max(seeds, key=agreement.__getitem__)
    each = [metrics.recurrence(fits[best], fits[fit], count) for fit in seeds if fit != best]
    return best, agreement, np.mean(each, 0).tolist()


def with_record(model: Clusterer, record: dict[str, Any]) -> Clusterer:
    """The model, with an account of its fit. As an extra, that does not outlast a change of its weights."""
    return model.replace(extras={"fit": np.frombuffer(json.dumps(record).encode(), np.uint8)})


def record(model: Clusterer) -> dict[str, Any]:
    """Its `seed` and `settings`; after several seeds, `fits` and `stability` too. A run's model has none."""
    return json.loads(np.asarray(model.extras["fit"]).tobytes()) if "fit" in model.extras else {}
