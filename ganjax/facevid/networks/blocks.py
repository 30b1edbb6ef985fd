"""The layers that all four networks are made of, for pictures (batch, height, width, channels) and volumes
(batch, depth, height, width, channels).

A network is training when its statistics are mutable, and otherwise uses the stored ones.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.nn import compute, layers, replicas, winograd
from ganjax.nn.spectral import power_step

_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's


class Conv(nn.Module):
    features: int
    side: int = 3
    """The kernel's, along every axis. An odd kernel is zero-padded, and an even one not."""
    stride: int = 1
    enlarge: bool = False
    """Doubles the input's height and width first, by repeating."""
    norm: bool = False
    """Ends with batch normalisation."""
    spectral: bool = False
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", _INIT, (*[self.side] * (x.ndim - 2), x.shape[-1], self.features))
        if self.spectral:
            kernel = kernel / self._largest_singular_value(kernel)
        x, kernel = (a.astype(compute.current().dtype) for a in (x, kernel))
        if self.side == 1:
            x = x[..., :: self.stride, :: self.stride, :]
            y = jnp.dot(
                x.reshape(-1, x.shape[-1]), kernel.reshape(-1, self.features), precision=compute.exact(x)
            )
            y = y.reshape(*x.shape[:-1], -1)
        else:
            y = self._volume(x, kernel) if x.ndim == 5 else self._picture(x, kernel)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return batch_norm(y, "norm") if self.norm else y

    def _picture(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        if self.side % 2 == 0:
            return layers.conv(x, kernel)[
                :, self.side // 2 - 1 : 1 - self.side // 2, self.side // 2 - 1 : 1 - self.side // 2
            ]
        wide = self.side == 3 and kernel[0, 0].size >= 64 * 96
        in_use = not self.is_mutable_collection("batch_stats")  # that form has no fast gradient
        if self.side == 7 and min(kernel.shape[2:]) >= 64 and in_use and layers.cpu_float32():
            return winograd.conv_7x7(x, kernel)
        if self.enlarge:
            if wide or compute.current().platform != "cpu":
                return layers.enlarging_conv(x, kernel, scale=2)
            x = layers.nearest(x, 2)
        return (
            layers.conv(x, kernel, stride=self.stride)
            if wide or self.stride > 1
            else layers.small_conv(x, kernel)
        )

    def _volume(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """One 2-D convolution of all slices, with the kernel's depth laid along its thinner end."""
        batch, depth, side = *x.shape[:2], self.side
        margin = ((0, 0), (side // 2, side // 2), (0, 0), (0, 0), (0, 0))

        if compute.current().platform == "cpu" and x[..., 0].size * 4**self.enlarge <= 2 * self.features:
            return _by_patches(layers.nearest(x, 1 + self.enlarge), kernel)

        def sliced(x: jax.Array, kernel: jax.Array) -> jax.Array:
            y = self._picture(x.reshape(-1, *x.shape[2:]), kernel)
            return y.reshape(batch, depth, *y.shape[1:])

        if x.shape[-1] > 2 * self.features and not self.enlarge:
            taps = jnp.split(jnp.pad(sliced(x, jnp.concatenate(list(kernel), -1)), margin), side, -1)
            return sum((tap[:, i : i + depth] for i, tap in enumerate(taps[1:], 1)), taps[0][:, :depth])
        x = jnp.pad(x, margin)
        stacked = jnp.concatenate([x[:, i : i + depth] for i in range(side)], -1)
        return sliced(stacked, jnp.concatenate(list(kernel), -2))

    def _largest_singular_value(self, kernel: jax.Array) -> jax.Array:
        vector = self.variable("spectral", "vector", jnp.ones, self.features)
        value = self.variable("spectral", "value", jnp.ones, ())
        if self.is_mutable_collection("spectral"):
            value.value, vector.value = power_step(kernel, vector.value)
        return value.value


def _by_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution of a volume as one product. Few cells cost less to rearrange than the kernel does."""
    side, sides = len(kernel), x.shape[1:4]
    x = jnp.pad(x, [(0, 0), *[(side // 2, side // 2)] * 3, (0, 0)])
    for axis in (3, 2, 1):
        x = jnp.concatenate(
            [jax.lax.slice_in_dim(x, i, i + sides[axis - 1], axis=axis) for i in range(side)], -1
        )
    return (jax.lax.collapse(x, 0, 4) @ jax.lax.collapse(kernel, 0, 4)).reshape(*x.shape[:4], -1)


def batch_norm(x: jax.Array, name: str) -> jax.Array:
    norm = nn.BatchNorm(momentum=0.9, dtype=x.dtype, axis_name=replicas.axis(), name=name)
    return norm(x, use_running_average=not norm.is_mutable_collection("batch_stats"))


def instance_norm(x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x.astype(jnp.float32), (1, 2), epsilon=1e-5).astype(x.dtype)


def halve(x: jax.Array) -> jax.Array:
    """2x2 average pooling of height and width."""
    *lead, height, width, channels = x.shape
    x = x[..., : height // 2 * 2, : width // 2 * 2, :].reshape(*lead, height // 2, 2, width // 2, 2, channels)
    return (x[..., 0, :, 0, :] + x[..., 0, :, 1, :] + x[..., 1, :, 0, :] + x[..., 1, :, 1, :]) / 4


def down(x: jax.Array, features: int, name: str) -> jax.Array:
    return halve(nn.relu(Conv(features, norm=True, name=name)(x)))


def up(x: jax.Array, features: int, name: str) -> jax.Array:
    return nn.relu(Conv(features, enlarge=True, norm=True, name=name)(x))


class Residual(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = x
        for i in (1, 2):
            h = Conv(x.shape[-1], name=f"conv{i}")(nn.relu(batch_norm(h, f"norm{i}")))
        return x + h


def unfold(x: jax.Array, depth: int) -> jax.Array:
    """A picture as a volume. Its channel `c * depth + d` is the volume's channel c at depth d."""
    return jnp.moveaxis(x.reshape(*x.shape[:-1], -1, depth), -1, 1)


def fold(x: jax.Array) -> jax.Array:
    """The inverse of `unfold`."""
    return jnp.moveaxis(x, 1, -1).reshape(len(x), *x.shape[2:4], -1)
