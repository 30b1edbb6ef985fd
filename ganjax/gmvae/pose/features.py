"""What the model sees of each frame: posture, movement, and how animals lie to one another."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ganjax.gmvae.inputs import Inputs
from ganjax.gmvae.pose.cleaning import Cleaned, unit
from ganjax.gmvae.pose.preparation import Preparation
from ganjax.gmvae.sources import Examples, spread_out, stretches

STILL, TOUCHING = 0.1, 0.2
"""Speeds (body lengths a second) and distances (body lengths) get these added before their logarithms."""
SHARES = {"posture": 0.4, "travel": 0.5, "speed": 1.5, "social": 2.0}
"""Each kind's share of the variance, so that a skeleton with many parts does not drown the other kinds."""
VARIANCE = 400.0
"""The variance of a whole window, where the likelihood's noise is 1. It sets how much detail a code keeps."""
SMALLEST_SPREAD = 0.02
"""Keeps a feature that hardly varies from having its noise magnified."""


def of(cleaned: Cleaned, preparation: Preparation) -> Iterator[tuple[str, np.ndarray]]:
    """Each feature's kind, and its value in every frame."""
    points, (rear, front) = cleaned.points, preparation.axis
    centres = points[..., list(preparation.centre)].mean(-1)
    facing = unit(points[..., front] - points[..., rear])

    def per_second(z: np.ndarray) -> np.ndarray:
        return np.gradient(z) * preparation.rate

    for a, size in enumerate(cleaned.sizes):
        to_body = facing[:, a].conj() / size
        for p, part in enumerate(points[:, a].T):
            if (p,) != preparation.centre:
                place = (part - centres[:, a]) * to_body
                yield from (("posture", place.real), ("posture", place.imag))
            yield "speed", np.log(np.hypot(np.abs(per_second(part)) / size, STILL))
        velocity = per_second(centres[:, a]) * to_body
        turning = (per_second(facing[:, a]) * facing[:, a].conj()).imag
        yield from (("travel", np.arcsinh(2 * rate)) for rate in (velocity.real, velocity.imag, turning / 2))
    for a, b in itertools.combinations(range(len(cleaned.sizes)), 2):
        ours, theirs = ((points[:, i, front], centres[:, i], points[:, i, rear]) for i in (a, b))
        yield from (("social", np.log(np.abs(u - v) + TOUCHING)) for u, v in itertools.product(ours, theirs))


def windows(
    recordings: Sequence[Cleaned], preparation: Preparation, labels: np.ndarray | None = None
) -> Examples:
    """Every window of the recordings, whose frames are laid end to end, scaled for training on them."""
    ends = np.cumsum([len(cleaned.known) for cleaned in recordings])
    kinds = [kind for kind, _ in of(recordings[0], preparation)]
    frames, spans = np.empty((ends[-1], len(kinds)), np.float32), []
    for cleaned, end in zip(recordings, ends, strict=True):
        start = end - len(cleaned.known)
        for i, (_, values) in enumerate(of(cleaned, preparation)):
            frames[start:end, i] = values
        spans.append(start + stretches(cleaned.known))

    known = np.flatnonzero(np.concatenate([cleaned.known for cleaned in recordings]))
    some = frames[known[spread_out(len(known), 100_000)]]
    shares = np.array([SHARES[kind] / kinds.count(kind) for kind in kinds])
    wanted = np.sqrt(VARIANCE / preparation.length * shares / shares.sum())
    scale = np.hypot(some.std(0, dtype=np.float64), SMALLEST_SPREAD) / wanted
    mean = some.mean(0, dtype=np.float64)
    inputs = Inputs(
        (preparation.length, len(kinds)), tuple(mean.tolist()), tuple(scale.tolist()), pose=preparation
    )
    # Trackers are far less exact than bfloat16 is on scaled features.
    return Examples.cut(inputs, frames, np.concatenate(spans), labels=labels, precise=False)
