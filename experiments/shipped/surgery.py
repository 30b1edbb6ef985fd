"""Starting points for the shipped models, made from a trained compact network."""

import jax
import numpy as np

from ganjax import weights
from ganjax.esrgan import Compact, Upscaler


def widened(model: Upscaler, width: int) -> Upscaler:
    """The same function with more channels, which have random inputs and which nothing reads yet."""
    params, rng = jax.tree.map(np.asarray, model.params["generator"]), np.random.default_rng(0)
    more = width - model.generator.width

    def padded(x: np.ndarray, axis: int, value: float = 0) -> np.ndarray:
        return np.pad(x, [(0, more * (i == axis % x.ndim)) for i in range(x.ndim)], constant_values=value)

    for name in ("first", "body"):
        layer, kernel = params[name], params[name]["kernel"]
        fresh = rng.normal(0, 0.5, (*kernel.shape[:-1], more)) * kernel.std((-4, -3, -2, -1), keepdims=True)
        fresh -= fresh.mean((-4, -3), keepdims=True) if name == "first" else 0  # a flat colour gives zero
        layer["kernel"] = np.concatenate([kernel, fresh], -1, dtype=np.float32)
        layer["bias"], layer["slope"] = padded(layer["bias"], -1), padded(layer["slope"], -1, 0.25)
    for name in ("body", "last"):
        params[name]["kernel"] = padded(params[name]["kernel"], -2)
    return model.replace(
        generator=Compact(model.scale, width, model.generator.depth), params={"generator": params}
    )


def halved(model: Upscaler) -> Upscaler:
    """The x2 network whose pixels are the means of a x4 network's squares of four."""
    mean_of_two = np.kron(np.eye(2), [[0.5], [0.5]])
    mixing = np.kron(np.eye(3), np.kron(mean_of_two, mean_of_two)).astype(np.float32)
    params = weights.trees.map_paths(lambda path, x: x @ mixing if "/last/" in path else x, model.params)
    return model.replace(generator=model.generator.clone(scale=2), params=params)
