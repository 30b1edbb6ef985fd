"""Animating a picture: a driver's motion, how it is carried over, and the frames that result."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ganjax.data import clips
from ganjax.facevid.geometry import ANGLES, Geometry, Pose
from ganjax.facevid.model import Animator
from ganjax.io import images
from ganjax.nn import compute, pixels
from ganjax.types import PathLike, UserError, memory_advice, require
from ganjax.weights import Model


@dataclasses.dataclass(frozen=True)
class Transfer:
    """How a driver's motion is carried over to the source."""

    relative: bool = True
    """Moves the source as the driver moves from its starting frame. Otherwise it takes the driver's pose."""
    start: int | None = None
    """The number of that frame. None for the one that is most like the source."""
    movement: float = 1.0
    """Scales relative motion."""
    adapt_scale: bool = False
    """Also scales it by the size of the source's keypoints' hull over that of the starting frame's."""
    yaw: float | None = None
    """Free view: holds this angle at so many degrees."""
    pitch: float | None = None
    roll: float | None = None

    def __post_init__(self) -> None:
        unused = not self.relative and (self.start is not None or self.movement != 1 or self.adapt_scale)
        require(not unused, "start, movement and adapt_scale apply only to relative motion")
        require(np.isfinite(self.movement), f"movement must be a number, not {self.movement}")
        for name, angle in self.held.items():
            require(abs(angle) <= 90, f"{name} must be from -90 to 90 degrees, not {angle}")

    @property
    def held(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ANGLES if getattr(self, name) is not None}

    def check(self, model: Animator) -> None:
        require(
            model.posed or not self.held,
            "free view needs a model trained with head poses; nothing ties this one's angles to real ones",
        )

    def keypoints(self, geometry: Geometry, canonical: Any, own: Pose, driver: Pose) -> np.ndarray:
        """(frames, keypoints, 3): where the keypoints of a source with this shape and pose go."""

        def place(pose: Pose, **angles: Any) -> np.ndarray:
            turned = np.array(pose.angles)
            for name, value in angles.items():
                turned[:, ANGLES.index(name)] = value
            return np.asarray(geometry.place(canonical, pose._replace(angles=turned)))

        viewed = place(driver, **self.held)
        if not self.relative:
            return viewed
        # The driver's change in a held angle is left out, and the turn to the asked one is added unscaled.
        source = place(own)[0]
        moving = place(driver, **{name: own.angles[0, ANGLES.index(name)] for name in self.held})
        start = _most_like(source, moving) if self.start is None else self.start
        require(0 <= start < len(moving), f"start must be from 0 to {len(moving) - 1}, not {start}")
        scale = self.movement * (_size_ratio(source, moving[start], geometry) if self.adapt_scale else 1)
        return source + scale * (moving - moving[start]) + (viewed - moving)


def _most_like(source: np.ndarray, frames: np.ndarray) -> int:
    """The frame whose keypoints lie closest to the source's, wherever the head is in the picture."""
    gaps = frames - source
    return int(((gaps - gaps.mean(1, keepdims=True)) ** 2).sum((1, 2)).argmin())


def _size_ratio(a: np.ndarray, b: np.ndarray, geometry: Geometry) -> float:
    """Upstream takes the square root of the volumes' ratio, though lengths go with its cube root."""
    try:
        return (ConvexHull(a).volume / ConvexHull(b).volume) ** (
            1 / 3 if geometry.convention == "exact" else 1 / 2
        )
    except QhullError as error:
        raise UserError("adapt_scale needs keypoints that span a volume, and this model's do not") from error


def batch_size(side: int) -> int:
    """Frames at once: enough to fill an accelerator, or to keep a CPU's caches warm."""
    area, most = (1 << 15, 8) if compute.current().platform == "cpu" else (1 << 20, 64)
    return int(np.clip(area // side**2, 1, most))


to_bytes = jax.jit(pixels.to_bytes)


def track(model: Model | PathLike, frames: Iterable[np.ndarray]) -> Pose:
    """The pose and expression in each frame. Frames of any size are cropped and scaled to the model's."""
    model = Animator.expect(model)
    squares = (clips.square(images.from_array(frame), model.size)[None] for frame in frames)
    return model.gather(model.pose, squares, batch_size(model.size))


def frames(model: Animator, source: images.Picture, driver: Pose, transfer: Transfer) -> Iterator[np.ndarray]:
    """The animated frames, streamed. The source's appearance is worked out once."""
    transfer.check(model)
    found, geometry = driver.expression.shape[1], model.networks.geometry
    require(
        found == geometry.keypoints, f"the motion has {found} keypoints, but the model {geometry.keypoints}"
    )
    appearance, canonical, own = model.look(clips.square(source, model.size)[None])
    before = geometry.place(canonical, own)
    after = transfer.keypoints(geometry, canonical, jax.device_get(own), driver)
    for done in model.stream(
        lambda x: to_bytes(model.render(appearance, before, x)[0]), [after], batch_size(model.size)
    ):
        yield from done


@memory_advice()
def animate(
    model: Model | PathLike, source: np.ndarray, driving: Iterable[np.ndarray] | Pose, **transfer: Any
) -> np.ndarray:
    """(frames, size, size, 3) uint8: the source, moved as in the driving frames or in `track`'s result.

    The options are `Transfer`'s fields, such as `relative=False` or `yaw=30`.
    """
    how, model = Transfer(**transfer), Animator.expect(model)
    driver = driving if isinstance(driving, Pose) else track(model, driving)
    return np.stack(list(frames(model, images.from_array(source), driver, how)))
