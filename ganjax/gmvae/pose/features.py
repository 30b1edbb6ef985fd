"""What the model sees of each frame: posture, movement, and how animals lie to one another."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ganjax.gmvae.inputs import Inputs
from ganjax.gmvae.pose.cleaning import Cleaned, nearest, unit
from ganjax.gmvae.pose.preparation import Preparation
from ganjax.gmvae.sources import Examples, spread_out, stretches

STILL = 0.1
"""Speeds, in body lengths a second, get this added before their logarithms."""
REACH = 0.5
"""Two points' closeness is `exp(-distance / REACH)`, in body lengths, so all that is far is alike."""
FADE = 5.0
"""The seconds in which an animal that stays hidden comes to count as still, and as far from the others."""
VARIANCES = {"posture": 0.4, "travel": 0.5, "speed": 1.5, "social": 2.0}, 400.0
SCENE_VARIANCES = {"posture": 0.3, "travel": 0.7, "speed": 0.7, "social": 4.0}, 100.0
"""Each kind's share of the variance, so that a skeleton with many parts does not drown the other kinds; and
a whole window's variance, where the likelihood's noise is 1, which sets how much detail a code keeps."""
SMALLEST_SPREAD = 0.02
"""Keeps a feature that hardly varies from having its noise magnified."""

Feature = tuple[str, np.ndarray, np.ndarray]
"""Its kind, its value in every frame, and whether each value was seen."""


def of(cleaned: Cleaned, preparation: Preparation) -> Iterator[Feature]:
    """The features, with a value for each step of a window. One that was not seen is a guess."""
    animals = range(len(cleaned.sizes))
    if not preparation.is_scene:
        own = (_own(cleaned, preparation, a) for a in animals)
        found = itertools.chain(*own, _distances(cleaned, preparation))
    else:
        each = [
            itertools.chain(_own(cleaned, preparation, a), _closeness(cleaned, preparation, a))
            for a in animals
        ]
        found = itertools.chain(*(each if preparation.settings.roles else map(_pooled, *each)))
    for kind, values, seen in found:
        guessed = _bridged(values, seen, FADE * preparation.rate)
        yield kind, preparation.by_step(guessed), preparation.by_step(seen) > 0


def _own(cleaned: Cleaned, preparation: Preparation, animal: int) -> Iterator[Feature]:
    points, (rear, front) = cleaned.points[:, animal], preparation.axis
    size, seen = cleaned.sizes[animal], cleaned.visible[:, animal]
    centre, facing = preparation.centres(points), unit(points[:, front] - points[:, rear])
    to_body = facing.conj() / size
    sideways = np.abs if preparation.is_scene else np.positive  # or else one's left cancels another's right

    def per_second(z: np.ndarray) -> np.ndarray:
        return np.gradient(z) * preparation.rate

    for p, part in enumerate(points.T):
        if (p,) != preparation.centre:
            place = (part - centre) * to_body
            yield from (("posture", place.real, seen), ("posture", sideways(place.imag), seen))
        yield "speed", np.log(np.hypot(np.abs(per_second(part)) / size, STILL)), seen
    velocity, turning = per_second(centre) * to_body, (per_second(facing) * facing.conj()).imag
    for rate in (velocity.real, sideways(velocity.imag), sideways(turning) / 2):
        yield "travel", np.arcsinh(2 * rate), seen


def _landmarks(cleaned: Cleaned, preparation: Preparation) -> list[np.ndarray]:
    """The fronts, the centres and the rears, each (frames, animals)."""
    points, (rear, front) = cleaned.points, preparation.axis
    return [points[..., front], preparation.centres(points), points[..., rear]]


def _closeness(cleaned: Cleaned, preparation: Preparation, animal: int) -> Iterator[Feature]:
    """How close each of the animal's landmarks is to each landmark of another."""
    together = cleaned.visible & cleaned.visible[:, [animal]]
    together[:, animal] = False
    for ours, theirs in itertools.product(_landmarks(cleaned, preparation), repeat=2):
        distance = np.abs(theirs - ours[:, [animal]]).min(1, where=together, initial=np.inf)
        yield "social", np.exp(-distance / REACH), together.any(1)


def _distances(cleaned: Cleaned, preparation: Preparation) -> Iterator[Feature]:
    """What version 1 has in place of closeness."""
    for a, b in itertools.combinations(range(len(cleaned.sizes)), 2):
        for ours, theirs in itertools.product(_landmarks(cleaned, preparation), repeat=2):
            yield "social", np.log(np.abs(ours[:, a] - theirs[:, b]) + 0.2), cleaned.known


def _pooled(*animals: Feature) -> Iterator[Feature]:
    """The least and the greatest value among the animals that are seen, which no order of them changes."""
    kinds, values, seen = zip(*animals, strict=True)
    some = np.any(seen, 0)
    counted = np.array(seen) | ~some
    low, high = (
        np.min(values, 0, where=counted, initial=np.inf),
        np.max(values, 0, where=counted, initial=-np.inf),
    )
    yield from ((kinds[0], x, some) for x in ([(low + high) / 2] if kinds[0] == "posture" else [low, high]))


def _bridged(values: np.ndarray, seen: np.ndarray, fade: float) -> np.ndarray:
    """The values, with those that were not seen drawn towards the nearest that was."""
    if seen.all() or not seen.any():
        return values
    lack, values = np.flatnonzero(~seen), values.copy()
    sources = nearest(np.flatnonzero(seen), lack)
    values[lack] += (values[sources] - values[lack]) * np.maximum(1 - np.abs(lack - sources) / fade, 0)
    return values


def kinds(cleaned: Cleaned, preparation: Preparation) -> list[str]:
    """Each feature's kind."""
    return [kind for kind, *_ in of(cleaned.part(slice(2)), preparation)]


def spreads(kinds: list[str], preparation: Preparation) -> np.ndarray:
    """The standard deviation that scaling gives each feature of the training data."""
    shares, variance = SCENE_VARIANCES if preparation.is_scene else VARIANCES
    each = np.array([shares[kind] / kinds.count(kind) for kind in kinds])
    return np.sqrt(variance / preparation.length * each / each.sum())


def series(recordings: Sequence[Cleaned], preparation: Preparation) -> Examples:
    """Every window that may be labelled, unscaled. The recordings' steps are laid end to end."""
    known = [preparation.by_step(cleaned.known) > 0 for cleaned in recordings]
    ends, count = np.cumsum(list(map(len, known))), len(kinds(recordings[0], preparation))
    values, mask, spans = np.empty((ends[-1], count), np.float32), np.empty((ends[-1], count), bool), []
    for cleaned, own, end in zip(recordings, known, ends, strict=True):
        start = end - len(own)
        for i, (_, *feature) in enumerate(of(cleaned, preparation)):
            values[start:end, i], mask[start:end, i] = feature
        spans.append(start + stretches(own | preparation.masks))
    inputs = Inputs((preparation.length, count), pose=preparation)
    # Trackers are far less exact than bfloat16 is on scaled features.
    return Examples.cut(
        inputs, values, np.concatenate(spans), mask=mask, precise=False, continuum=preparation.is_scene
    )


def windows(
    recordings: Sequence[Cleaned], preparation: Preparation, labels: Sequence[np.ndarray] | None = None
) -> Examples:
    """The windows with an animal in view at their middle, scaled for training on them.

    None reaches before an animal first appears in its recording, or after one is last seen. `labels` has a
    class for each frame of each recording.
    """
    found = series(recordings, preparation)
    assert isinstance(found.values, np.ndarray)
    each = [preparation.by_step(cleaned.known) > 0 for cleaned in recordings]
    known = np.concatenate(each)
    present = np.concatenate([(x.cumsum() > 0) & (x[::-1].cumsum()[::-1] > 0) for x in each])
    kept = known[found.middles] & present[found.rows] & present[found.rows + preparation.length - 1]
    some = found.values[np.flatnonzero(known)[spread_out(int(known.sum()), 100_000)]]
    wanted = spreads(kinds(recordings[0], preparation), preparation)
    mean, scale = some.mean(0, np.float64), np.hypot(some.std(0, np.float64), SMALLEST_SPREAD) / wanted
    return dataclasses.replace(
        found.take(kept),
        inputs=dataclasses.replace(found.inputs, mean=tuple(mean.tolist()), scale=tuple(scale.tolist())),
        labels=np.concatenate([x[:: preparation.stride] for x in labels], dtype=np.int32) if labels else None,
    )
