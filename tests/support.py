"""Small models, data and recipes that many tests share."""

import dataclasses
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

import ganjax
from ganjax import weights
from ganjax.data import pictures
from ganjax.esrgan import Compact, Upscaler, VGGDiscriminator
from ganjax.nn import replicas
from ganjax.training import Adam, Cosine, Network, Recipe, RunSettings, Splits, Stage, State
from ganjax.training.optimizers import update_ema


def random_model(generator, channels=3, seed=0):
    """An upscaler in which every weight matters and activations stay near 1."""
    rng = np.random.default_rng(seed)

    def draw(path, leaf):
        spread = 0.8 / np.sqrt(9 * leaf.shape[-2]) if path.endswith("kernel") else 0.1
        return rng.normal(0, spread, leaf.shape).astype(np.float32)

    shapes = Upscaler(generator=generator, channels=channels).shapes()
    return Upscaler(
        generator=generator, channels=channels, params={"generator": weights.trees.map_paths(draw, shapes)}
    )


def photo(height=40, width=48):
    return pictures.photo("chelsea.png")[60 : 60 + height, 120 : 120 + width]


def wind(seed, side=64):
    """Two components of a turbulent flow with sharp fronts, in m/s, with a round hole."""
    rng = np.random.default_rng(seed)
    stream = ndimage.gaussian_filter(rng.normal(size=(side, side, 2)), (5, 5, 0))
    field = np.tanh(5 * stream / stream.std()) * [9, 4] + [-20, 3]
    y, x = np.mgrid[:side, :side] - rng.integers(side, size=(2, 1, 1))
    return np.where((np.hypot(y, x) < 7)[..., None], np.nan, field).astype(np.float32)


def winds(times, side):
    """An xarray data set of such flows, without holes, on two levels of a band round the globe."""
    import xarray

    noise = np.random.default_rng(0).normal(size=(2, times, 2, side, side))
    stream = ndimage.gaussian_filter(noise, 2, mode="wrap", axes=(3, 4))
    u, v = np.tanh(stream / stream.std()).astype(np.float32)
    dims, days = (
        ("time", "level", "lat", "lon"),
        np.datetime64("2020-01-01") + np.arange(times, dtype="m8[D]"),
    )
    return xarray.Dataset(
        {
            "u": (dims, 9 * u - 20, {"units": "m s-1", "standard_name": "eastward_wind"}),
            "v": (dims, 4 * v + 3, {"units": "m s-1", "standard_name": "northward_wind"}),
        },
        {
            "time": days,
            "level": [500, 850],
            "lat": np.arange(side, 0.0, -1),
            "lon": np.arange(side) * 360 / side,
        },
        {"title": "Noise"},
    )


def tiny_esrgan(**settings):
    small = {
        "psnr.generator": Compact(width=8, depth=1),
        "discriminator": VGGDiscriminator(width=4, halvings=2),
        "crop": 32,
        "batch_size": 8,
        "psnr.steps": 4,
        "gan.steps": 4,
    }
    return ganjax.recipe("esrgan-demo", **small | settings)


def assert_same_bits(a, b):
    weights.check_match(a, b)
    for (path, x), y in zip(weights.flatten(a).items(), weights.flatten(b).values(), strict=True):
        x, y = (jax.random.key_data(v) if jnp.issubdtype(v.dtype, jax.dtypes.prng_key) else v for v in (x, y))
        np.testing.assert_array_equal(x, y, err_msg=path)


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


# A whole system in miniature, which shows that the loop needs nothing of ESRGAN: noisy linear regression.


class Points:
    precise = False

    def __len__(self):
        return 64

    def read(self, indices, seeds):
        x = np.stack([np.sin(indices), np.cos(3 * indices)], -1).astype(np.float32)
        return {"x": x, "y": x @ np.float32([[2], [-1]])}


@dataclasses.dataclass(frozen=True)
class Line:
    target: float = 2.0
    """The first weight that scores best."""

    def open(self, data, validation):
        return Splits(Points(), fingerprint=data, held_out=self.target)

    def score(self, model, held_out):
        return {"distance": abs(float(model.params["line"]["kernel"][0, 0]) - held_out)}

    def pictures(self, model, data):
        return {"blank": np.zeros((4, 4, 3), np.uint8)}


@dataclasses.dataclass(frozen=True)
class Regression:
    optimizer: Adam = Adam(0.1, Cosine())
    poison: str | None = None
    """"loss" or "weights": what turns to NaN in the 13th step."""

    def init(self, key, data, start):
        line = Network.create(nn.Dense(1, kernel_init=nn.initializers.zeros), key, jnp.zeros((1, 2)))
        line = line.replace(params=start.params["line"]) if start else line
        return State.create(key, {"line": self.optimizer.attach(line, ema=True)})

    def step(self, state, batch, frozen):
        line, rate = state.networks["line"], self.optimizer.rate(state)
        noise = jax.vmap(jax.random.normal)(replicas.example_keys(state.key_for("noise"), len(batch["x"])))
        loss, gradients = jax.value_and_grad(
            lambda p: replicas.mean((line(p, batch["x"])[0] - batch["y"] + 0.01 * noise[:, None]) ** 2)
        )(line.params)
        poison = jnp.where(state.step == 12, jnp.nan, 1)
        line = self.optimizer.update(line, gradients, rate * (poison if self.poison == "weights" else 1))
        scalars = {"loss": loss * (poison if self.poison == "loss" else 1), "learning_rate": rate}
        return state.advance(line=update_ema(line, 0.5, state.step)), scalars

    def export(self, state, data):
        return weights.Model(params={"line": state.networks["line"].final_params})


def regression(best=None, task=None, method=None, **settings):
    stages = (Stage("only", method or Regression(), 40, best),)
    recipe = Recipe(
        "line", task or Line(), stages, data="points", run=RunSettings(log_every=5, eval_every=10)
    )
    return ganjax.config.override(recipe, settings)
