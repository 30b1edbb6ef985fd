"""How well scores put anomalies above normal examples, and where to draw the line."""

import math

import numpy as np

from ganjax.types import require


def ranking(scores: np.ndarray, anomalous: np.ndarray) -> dict[str, float]:
    """AUROC, and AUPRC as average precision. Chance gives 0.5, and the share of anomalies.

    >>> ranking(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))["auroc"]
    0.75
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    require(anomalous.any() and not anomalous.all(), "AUROC needs both normal and anomalous examples")
    return {
        "auroc": float(roc_auc_score(anomalous, scores)),
        "auprc": float(average_precision_score(anomalous, scores)),
    }


def fewest_examples(false_alarms: float) -> int:
    """How many normal examples it takes to promise such a rate."""
    require(0 < false_alarms < 1, f"false_alarms must be above 0 and below 1, not {false_alarms}")
    return math.ceil(round(1 / false_alarms, 6)) - 1


def threshold(normal: np.ndarray, false_alarms: float) -> float:
    """The score that a new normal example exceeds with a chance of at most `false_alarms`.

    A new score is equally likely to fall in each of the n + 1 gaps among n held-out ones, so it passes the
    k-th highest with a chance of k / (n + 1).

    >>> threshold(np.arange(99.0), 0.05)
    94.0
    """
    needed = fewest_examples(false_alarms)
    require(
        len(normal) >= needed,
        f"a false-alarm rate of {false_alarms:g} takes at least {needed} held-out normal pictures, "
        f"and there are {len(normal)}",
    )
    return float(np.sort(normal)[-min(math.floor(round(false_alarms * (len(normal) + 1), 6)), len(normal))])
