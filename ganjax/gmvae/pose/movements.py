"""Each cluster's typical movement, as outlines that a page can animate."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from ganjax.gmvae.pose.cleaning import unit
from ganjax.gmvae.pose.preparation import Preparation
from ganjax.gmvae.pose.study import Labelled

POSES = 16
"""The most that are drawn of one movement."""


@dataclasses.dataclass(frozen=True)
class Movement:
    recording: str
    frame: int
    seconds: float
    speed: float
    """The first animal's mean over the whole cluster, in body lengths a second."""
    box: str
    """An SVG `viewBox`, in body lengths."""
    bodies: list[list[str]]
    """For each animal, an SVG path for each pose."""
    heads: list[list[str]]


def typical(results: Sequence[Labelled], cluster: int, preparation: Preparation) -> Movement | None:
    """A real stretch, not an average: the one whose code is nearest the middle of the cluster's codes."""
    members = [(r, frames) for r in results if len(frames := np.flatnonzero(r.clusters == cluster))]
    if not members:
        return None
    count = sum(len(frames) for _, frames in members)
    middle = sum(r.codes[frames].sum(0, dtype=np.float64) for r, frames in members) / count
    distances = [np.square(r.codes[frames] - middle).sum(1) for r, frames in members]
    best = int(np.argmin([d.min() for d in distances]))
    result, frame = members[best][0], int(members[best][1][distances[best].argmin()])

    now = _resampled(result, np.array(frame), preparation)
    around = np.arange(now - preparation.length, now + preparation.length + 1).clip(
        0, len(result.cleaned.known) - 1
    )
    around = np.unique(around[result.cleaned.known[around]])
    poses, (rear, front) = result.cleaned.points[around[:: -(-len(around) // POSES)]], preparation.axis
    body = poses[len(poses) // 2, 0]
    poses = (poses - body.mean()) * unit(body[front] - body[rear]).conj() * -1j  # it faces up the page
    low, high = (complex(f(poses.real), f(poses.imag)) for f in (np.min, np.max))
    side, centre = max((high - low).real + 0.4, (high - low).imag + 0.4, 3.0), (low + high) / 2
    bones = _bones(preparation)

    def path(pose: np.ndarray, lines: Sequence[tuple[int, int]]) -> str:
        return "".join(
            f"M{pose[a].real:.2f} {pose[a].imag:.2f}L{pose[b].real:.2f} {pose[b].imag:.2f}" for a, b in lines
        )

    return Movement(
        result.recording.name,
        frame + result.cleaned.first_frame,
        max(len(around), 2) / preparation.rate,
        sum(_speeds(r, frames, preparation).sum() for r, frames in members) / count,
        f"{centre.real - side / 2:.2f} {centre.imag - side / 2:.2f} {side:.2f} {side:.2f}",
        [[path(pose, bones) for pose in animal] for animal in poses.swapaxes(0, 1)],
        [[path(pose, [(front, front)]) for pose in animal] for animal in poses.swapaxes(0, 1)],
    )


def _resampled(result: Labelled, frames: np.ndarray, preparation: Preparation) -> np.ndarray:
    return np.minimum(frames * preparation.rate / result.recording.fps, len(result.cleaned.known) - 1).astype(
        int
    )


def _speeds(result: Labelled, frames: np.ndarray, preparation: Preparation) -> np.ndarray:
    centres = result.cleaned.points[:, 0, list(preparation.centre)].mean(1)
    return np.abs(np.gradient(centres))[_resampled(result, frames, preparation)] * preparation.rate


def _bones(preparation: Preparation) -> list[tuple[int, int]]:
    """Files name no skeleton, so the parts near the axis form a spine, and the others join its nearest."""
    places = np.array(preparation.template) @ [1, 1j]
    spine = [p for p in np.argsort(places.real) if abs(places[p].imag) < 0.06 or p in preparation.axis]
    limbs = [(p, spine[np.abs(places[spine] - z).argmin()]) for p, z in enumerate(places) if p not in spine]
    return [*itertools.pairwise(spine), *limbs]
