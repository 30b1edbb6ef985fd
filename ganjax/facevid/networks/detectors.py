"""The two networks that look at a face: one for its shape, and one for its pose and expression."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.facevid.geometry import ANGLES, BINS, Geometry, Pose, degrees, shrink
from ganjax.facevid.networks.blocks import Conv, down, unfold, up
from ganjax.nn import warp

TEMPERATURE = 0.1


class Canonical(nn.Module):
    """Where a face's keypoints lie when it is frontal and neutral: (batch, keypoints, 3)."""

    width: int = 32
    levels: int = 5
    depth: int = 16
    shrink: int = 4

    @nn.compact
    def __call__(self, pictures: jax.Array, geometry: Geometry) -> jax.Array:
        x = shrink(pictures, self.shrink)
        for i in range(self.levels):
            x = down(x, self.width << i + 1, f"down{i}")
        x = unfold(Conv(x.shape[-1] * self.depth, 1, name="lift")(x), self.depth)
        for i in range(self.levels):
            x = up(x, x.shape[-1] // 2, f"up{i}")
        scores = Conv(geometry.keypoints, name="output")(x).astype(jnp.float32)
        heat = jax.nn.softmax(scores / TEMPERATURE, (1, 2, 3))
        return jnp.einsum(
            "ndhwk,dhwc->nkc", heat, warp.grid(*geometry.axes(*x.shape[1:4])), precision="highest"
        )


class Estimator(nn.Module):
    """A frame's pose and expression, from a ResNet."""

    width: int = 64
    blocks: tuple[int, ...] = (3, 4, 6, 3)

    @nn.compact
    def __call__(self, pictures: jax.Array, geometry: Geometry) -> Pose:
        x = nn.relu(Conv(self.width, 7, stride=2, norm=True, name="stem")(pictures))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, count in enumerate(self.blocks):
            x = nn.relu(Conv(self.width << stage + 2, 1, norm=True, name=f"widen{stage}")(x))
            for i in range(count):
                x = _Bottleneck(stride=2 if stage > 0 and i == 0 else 1, name=f"block{stage}_{i}")(x)
        x = x.mean((1, 2), dtype=jnp.float32)

        def head(name: str, features: int) -> jax.Array:
            return nn.Dense(features, precision="highest", kernel_init=nn.initializers.zeros, name=name)(x)

        angles = jnp.stack([degrees(head(name, BINS)) for name in ANGLES], -1)
        expression = head("expression", 3 * geometry.keypoints).reshape(x.shape[0], -1, 3)
        return Pose(angles, head("translation", 3), expression)


class _Bottleneck(nn.Module):
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        h = nn.relu(Conv(width // 4, 1, norm=True, name="conv1")(x))
        h = nn.relu(Conv(width // 4, 3, self.stride, norm=True, name="conv2")(h))
        h = Conv(width, 1, norm=True, name="conv3")(h)
        return nn.relu(
            h + (x if self.stride == 1 else Conv(width, 1, self.stride, norm=True, name="skip")(x))
        )
