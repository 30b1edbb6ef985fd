"""A model's scores on examples."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ganjax.data.source import every_example
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.sources import Examples
from ganjax.metrics import clusters

BATCH = 1024


def over(examples: Examples, function: Callable[[Any, Any], dict[str, Any]]) -> dict[str, np.ndarray]:
    """The named results of `function(x, mask)` for every example, from batches of one shape."""
    size = min(BATCH, 1 << (len(examples) - 1).bit_length())
    chunks = (
        (batch["x"][:n], batch["mask"][:n] if "mask" in batch else None)
        for batch, n in every_example(examples, size)
    )
    return Clusterer.gather(lambda batch: function(*batch), chunks, size)


def score(model: Clusterer, examples: Examples) -> dict[str, Any]:
    """The ELBO and the monitors; where examples have labels, the clusters' agreement with them too."""
    keys = iter(jax.random.split(jax.random.key(0), len(examples) // BATCH + 1))
    found = over(examples, lambda x, mask: model(x) | {"elbo": model.elbo(x, next(keys), mask)})
    scores = {"examples": len(examples), "elbo": float(found["elbo"].mean(dtype=np.float64))}
    if not model.prior:
        return scores | {"dead_units": clusters.dead_units(found["code"])}
    scores |= clusters.monitors(found["code"], found["probabilities"])
    if examples.labels is not None and (known := (labels := examples.labels[examples.middles]) >= 0).any():
        scores |= clusters.agreement(labels[known], found["cluster"][known])
    return scores
