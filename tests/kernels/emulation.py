"""The two kernels as their docstrings define them, in NumPy and float32.

On a CPU they stand in for the kernels, so that the packing, the places and the backward algebra are checked
there. On a GPU the kernels are checked against them.
"""

from functools import partial

import jax
import numpy as np

from ganjax.kernels.convolution import Place
from ganjax.kernels.planes import PLANE


def convolve(layer, source, *operands):
    planes = (layer.groups * layer.planes, *source.shape[1:4], layer.plane)
    shape = source.shape if layer.in_place else planes
    result = jax.ShapeDtypeStruct(shape, np.float32 if layer.exact else source.dtype)
    return _on_host(partial(_convolve, layer), result, source, *operands)


def correlate(features, gradients, jobs):
    result = jax.ShapeDtypeStruct((len(jobs), 3, 3, 64, 64), np.float32)
    return _on_host(_correlate, result, features, gradients, jobs)


def _on_host(function, result, *operands):
    def run(*operands):
        return function(*jax.tree.map(np.asarray, operands)).astype(result.dtype).reshape(result.shape)

    return jax.pure_callback(run, result, *operands)


def _images(planes, first, count):
    """Planes as (N, H, W, C). Those past the end read as zero."""
    zero = np.zeros_like(planes[0])
    chosen = [planes[i] if i < len(planes) else zero for i in range(first, first + count)]
    return np.concatenate(chosen, -1).astype(np.float32)


def _taps(images):
    """The nine shifts of (N, H, W, C), row by row."""
    _, height, width, _ = images.shape
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return [padded[:, y : y + height, x : x + width] for y, x in np.ndindex(3, 3)]


def _convolve(layer, source, bank, places, step, mask=None, gates=None):
    place = Place(*(places[0] + step * places[1]))
    channels = layer.groups * layer.group
    weights = bank.weights[place.layer].reshape(layer.groups, layer.inputs, 9, layer.group, PLANE)
    weights = weights.transpose(2, 1, 4, 0, 3).reshape(9, -1, channels).astype(np.float32)
    taps = _taps(_images(source, place.source, layer.inputs))
    y = sum(map(np.matmul, taps, weights)) + bank.biases[place.layer].ravel()
    if layer.activated or layer.gated:
        sign = _images(gates, place.side, channels // PLANE) if layer.gated else y
        y = np.where(sign > 0, y, bank.slopes[place.layer].ravel() * y)
    for first in (place.source, place.side)[: layer.skips]:
        y = _images(source, first, channels // PLANE) + layer.residual_scale * y
    if layer.compensated:
        y += _images(source, place.carry, channels // PLANE)
    if mask is not None:
        pixels = mask.reshape(*mask.shape[:2], -1, 8).swapaxes(1, 2).reshape(len(mask), -1, 8 * mask.shape[1])
        y *= pixels[:, : y.shape[1], : y.shape[2], None]
    planes = np.stack(np.split(y, channels // layer.plane, -1))
    if not layer.in_place:
        return planes
    buffer = source.copy()
    buffer[place.target : place.target + len(planes)] = planes
    if layer.compensated:
        buffer[place.carry : place.carry + len(planes)] = planes - planes.astype(buffer.dtype)
    return buffer


def _correlate(features, gradients, jobs):
    pixels = ((0, 1, 2), (0, 1, 2))
    return np.array(
        [
            [np.tensordot(tap, _images(gradients, g, 2), pixels) for tap in _taps(_images(features, f, 2))]
            for f, g in jobs
        ]
    )
