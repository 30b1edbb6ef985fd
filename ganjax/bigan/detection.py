"""Anomaly scores, maps and verdicts.

Calibration leaves these in a model's `extras`: `normal_scores`, those of held-out normal pictures, which give
the threshold for any false-alarm rate; `normal_peak`, the usual highest value of their maps; and for the
novelty score, `memory`, the features of training pictures.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from ganjax.bigan import encoding, sets
from ganjax.bigan.model import BiGAN, Networks, reconstructed
from ganjax.data.images import Images
from ganjax.metrics import detection, neighbours
from ganjax.nn import compute
from ganjax.types import PathLike, require
from ganjax.viz import grids
from ganjax.weights import Model

MOST_HELD_OUT = 5000


class Finding(NamedTuple):
    score: float
    anomalous: bool
    map: np.ndarray
    """The local mean squared error of G(E(x)): float32 (height, width), at the size that the model sees."""


def examine(
    model: Model | PathLike, pictures: Iterable[Any], *, false_alarms: float | None = None
) -> list[Finding]:
    """Each picture's score, verdict and map, which depend on no other picture.

    Args:
        false_alarms: the share of normal pictures that may be called anomalous, in place of the model's.
    """
    bigan = BiGAN.expect(model)
    return examine_framed(bigan, encoding.frame_all(bigan, pictures), threshold(bigan, false_alarms))


def examine_framed(model: BiGAN, framed: Sequence[np.ndarray], limit: float) -> list[Finding]:
    scores, maps = _measure(model, framed)
    return [
        Finding(float(score), bool(score > limit), plane) for score, plane in zip(scores, maps, strict=True)
    ]


def threshold(model: BiGAN, false_alarms: float | None = None) -> float:
    """The score above which a picture is called anomalous."""
    require(
        "normal_scores" in model.extras,
        "the model has no threshold: its weights were changed, or its run held no pictures out. "
        "Set one from normal pictures, with --normal or ganjax.bigan.calibrate",
    )
    rate = model.detector.false_alarms if false_alarms is None else false_alarms
    return detection.threshold(model.extras["normal_scores"], rate)


def calibrate(model: Model | PathLike, data: PathLike, **settings: Any) -> BiGAN:
    """The model with a threshold set anew, on normal pictures that it was not trained on.

    `settings` are fields of `Detector`. The novelty score takes half of the pictures for its memory.
    """
    bigan = BiGAN.expect(model)
    bigan = bigan.replace(detector=dataclasses.replace(bigan.detector, **settings))
    found = sets.open(bigan, data, ("validation", "train"))
    if bigan.selection.classes and set(bigan.selection.classes) <= set(found.classes):
        found = found.take(sets.of_classes(found, bigan.selection.classes))
    found = sets.shuffled(found)
    remembered = max(len(found) // 2, len(found) - MOST_HELD_OUT) if bigan.detector.score == "novelty" else 0
    require(len(found) > 1, f"{data} has too few pictures to set a threshold")
    return fit(bigan, found.take(slice(remembered)), found.take(slice(remembered, None)))


def fit(model: BiGAN, train: Images, held_out: Images) -> BiGAN:
    """The calibrated model. With too few pictures for its false-alarm rate, it gets the lowest they allow."""
    detector, extras = model.detector, {}
    require(
        not model.selection.crop or detector.score == "region", "a model of patches needs the score region"
    )
    if detector.score == "novelty":
        with _exactly():
            remembered = encoding.encode_examples(model, sets.shuffled(train, detector.memory))
        extras["memory"] = remembered.features.astype(np.float16)
    scores, peaks = _measure_all(model.replace(extras=extras), sets.shuffled(held_out, MOST_HELD_OUT))
    return model.replace(
        detector=dataclasses.replace(
            detector, false_alarms=max(detector.false_alarms, 1 / (len(scores) + 1))
        ),
        extras=extras | {"normal_scores": np.sort(scores), "normal_peak": np.median(peaks)[None]},
    )


def score_all(model: BiGAN, found: Images) -> np.ndarray:
    """The score of each whole picture of a data set."""
    return _measure_all(model, found)[0]


def heat_map(model: BiGAN, plane: np.ndarray) -> np.ndarray:
    """A map in colour, on one scale for all pictures: a normal one's peak lies a fifth of the way up."""
    return grids.colour_map(plane / (plane + 4 * model.extras["normal_peak"] + 1e-20), 0, 1)


def _measure_all(model: BiGAN, found: Images) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's score, and its map's peak."""
    groups: Iterator[Any] = (
        ([found.whole(i)] for i in range(len(found))) if found.crop else sets.batches(model, found)
    )
    results = [
        (scores, [plane.max() for plane in maps]) for scores, maps in (_measure(model, x) for x in groups)
    ]
    scores, peaks = map(np.concatenate, zip(*results, strict=True))
    return scores, peaks


def _measure(model: BiGAN, framed: Sequence[np.ndarray]) -> tuple[np.ndarray, Sequence[np.ndarray]]:
    score = model.detector.score
    with _exactly():
        if score == "region":
            pairs = zip(framed, encoding.reconstruct_framed(model, framed), strict=True)
            planes = [_map(model, x, again) for x, again in pairs]
            return np.array([plane.max() for plane in planes]), planes
        again, found = model.map(_egbad if score == "egbad" else _features, x := np.asarray(framed))
    scores = found if score == "egbad" else neighbours.nearest(found, model.extras["memory"])[0]
    return scores, list(_map(model, x, again))


def _map(model: BiGAN, x: np.ndarray, again: np.ndarray) -> np.ndarray:
    # Beyond the edges there is no error. Mirroring would count noise there twice, and raise false alarms.
    error = np.square(model.space.scale(x) - again).mean(-1)
    return ndimage.gaussian_filter(error, model.detector.region, mode="constant", axes=(-2, -1))


def _features(networks: Networks, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    features = networks.encode(networks.space.to_network(x)).features
    return reconstructed(networks, x), features  # XLA runs the encoder once


def _egbad(networks: Networks, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The score of Zenati et al. (2018)."""
    x = networks.space.to_network(x)
    codes, _, labels = networks.encode(x)
    again = networks.generate(codes, labels)
    own, other = (networks.discriminate(picture, codes, labels)[1] for picture in (x, again))
    score = 0.9 * jnp.abs(x - again).sum((1, 2, 3)) + 0.1 * jnp.abs(own - other).sum(1)
    return networks.space.shrink(again), score


def _exactly() -> Any:
    """Scores are in float32 everywhere, so that a threshold set on one machine holds on another."""
    return compute.using(compute.Compute.choose("float32"))
