"""RRDB and the compact network on the fused kernels, which are imported late, as Pallas is slow to load."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, PartitionSpec

from ganjax.kernels import selection
from ganjax.kernels.planes import PLANE, Mask, pad_to_multiple, to_planes
from ganjax.nn.compute import Compute
from ganjax.nn.layers import nearest, pixel_shuffle
from ganjax.types import Params

SLOPE = 0.2

Generator = Callable[[Any, Params, jax.Array, Mask], jax.Array]


def rrdb(how: Compute, network: Any, params: Params, x: jax.Array, mask: Mask) -> jax.Array | None:
    """The fast path of `rrdb.rrdb`, for ESRGAN's own blocks with features that fill whole planes."""
    fits = not (network.shortcuts or network.width % PLANE or network.growth % PLANE)
    return _rrdb(network, params, x, mask) if fits and _usable(how, network) else None


def compact(how: Compute, network: Any, params: Params, x: jax.Array, mask: Mask) -> jax.Array | None:
    """The fast path of `compact.compact`. Features of any width are padded to fit."""
    return _compact(network, params, x, mask) if _usable(how, network) else None


def _usable(how: Compute, network: Any) -> bool:
    return how.kernels and not network.is_initializing() and selection.failure() is None


def _on_each_device(generator: Generator) -> Callable[..., jax.Array]:
    """Split the batch over the current mesh, since XLA cannot partition a kernel itself."""

    @functools.wraps(generator)
    def sharded(network: Any, params: Params, x: jax.Array, mask: Mask) -> jax.Array:
        mesh = jax.sharding.get_abstract_mesh()
        kinds = zip(mesh.axis_names, mesh.axis_types, strict=True)
        axes = tuple(name for name, kind in kinds if kind != AxisType.Manual)
        devices = math.prod(mesh.shape[name] for name in axes)
        if devices == 1:
            return generator(network, params, x, mask)
        batch = PartitionSpec(axes)
        local = jax.shard_map(
            functools.partial(generator, network),
            in_specs=(PartitionSpec(), batch, batch),
            out_specs=batch,
            axis_names=set(axes),
            check_vma=False,
        )
        padded = jax.tree.map(lambda array: pad_to_multiple(array, devices, axis=0), (x, mask))
        return local(params, *padded)[: len(x)]

    return sharded


@_on_each_device
def _rrdb(network: Any, params: Params, x: jax.Array, mask: Mask) -> jax.Array:
    from ganjax.kernels.dense import CONVS, Stack, residual_blocks
    from ganjax.kernels.layers import conv, conv_to_images

    stack = Stack(
        network.width // PLANE, network.growth // PLANE, SLOPE, network.residual_scale, network.remat
    )
    convs = [params["blocks"][f"conv{k + 1}"] for k in range(CONVS)]
    leaky = {"slope": jnp.float32(SLOPE)}

    h = conv(to_planes(x), params["first"], mask)
    h = h + conv(residual_blocks(stack, convs, h, mask), params["trunk"], mask)
    for i, factor in enumerate(network.factors, 1):
        mask = None if mask is None else nearest(mask, factor)
        h = conv(nearest(h, factor), {**params[f"up{i}"], **leaky}, mask)
    return conv_to_images(conv(h, {**params["hr"], **leaky}, mask), params["last"])


@_on_each_device
def _compact(network: Any, params: Params, x: jax.Array, mask: Mask) -> jax.Array:
    from ganjax.kernels.layers import conv, conv_to_images

    layer = jax.checkpoint(conv) if network.remat else conv
    h = conv(to_planes(x), params["first"], mask)
    # Unrolled, because a compiled loop would copy the features once a layer.
    for i in range(network.depth):
        h = layer(h, {name: stacked[i] for name, stacked in params["body"].items()}, mask)
    return pixel_shuffle(conv_to_images(h, params["last"]), network.scale) + nearest(x, network.scale)
