"""A trained Gaussian-mixture VAE."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ganjax.data.selection import Selection
from ganjax.gmvae.inputs import Inputs
from ganjax.gmvae.networks import Autoencoder, Prior
from ganjax.losses.mixtures import Mixture, kl_bound
from ganjax.nn import compute
from ganjax.nn.dropout import predictive
from ganjax.nn.pixels import to_bytes
from ganjax.types import Params, PathLike, require
from ganjax.weights import Model, check_match


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Clusterer(Model):
    """A trained Gaussian-mixture VAE. Call it on a batch to encode and cluster the examples.

    Its networks are `encoder`, `decoder` and, if they were trained, `prior`, `predictor` and `labeller`.
    """

    kind: ClassVar[str] = "gmvae"
    autoencoder: Autoencoder
    inputs: Inputs
    prior: Prior | None = None
    """None after pre-training, when the prior is the standard normal."""

    @property
    def clusters(self) -> int:
        return self.prior.clusters if self.prior else 1

    @property
    def mixture(self) -> Mixture:
        return self.run("prior") if self.prior else Mixture.standard(self.autoencoder.latent)

    @property
    def modules(self) -> dict[str, nn.Module]:
        return self.autoencoder.modules(self.inputs) | ({"prior": self.prior} if self.prior else {})

    def run(self, network: str, *args: Any, **options: Any) -> Any:
        """Flax's `apply` on one of the networks."""
        return self.modules[network].apply({"params": self.params[network]}, *args, **options)

    def __call__(self, batch: Any) -> dict[str, jax.Array]:
        """Each example's `code`, `cluster` and `probabilities`; with a labeller, `classes` and `tags` too."""
        return self._compiled(_assign, batch)

    def reconstruct(self, batch: Any) -> tuple[jax.Array, jax.Array]:
        """The batch as the networks see it, and as the decoder makes it from each code."""
        return self._compiled(_reconstruct, batch)

    def elbo(self, batch: Any, key: jax.Array, mask: Any = None) -> jax.Array:
        """A one-draw estimate of each example's evidence lower bound, in nats, on the values in the mask."""
        return self._compiled(_elbo, batch, key, mask)

    def uncertainty(self, batch: Any, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean and the spread of the cluster probabilities under Monte-Carlo dropout."""
        require(self.autoencoder.dropout, "this model was trained without dropout; train with --dropout")
        return self._compiled(_uncertainty, batch, key)

    def decode(self, codes: Any) -> jax.Array:
        """The expected example for each code: images from 0 to 1, and anything else in the data's units."""
        decoded = self.run("decoder", codes, method="expected")
        return decoded * jnp.array(self.inputs.scale) + jnp.array(self.inputs.mean)

    def _compiled(self, function: Callable[..., Any], batch: Any, *args: Any) -> Any:
        require(
            batch.shape[1:] == self.inputs.shape,
            f"the model takes a batch of {self.inputs.summary}, not an array of shape {batch.shape}",
        )
        with compute.using(compute.default(precise_data=batch.dtype != np.uint8)):
            return _call(function, (self.autoencoder, self.inputs, self.prior), self.on_device, batch, *args)

    def fresh(self, network: str, key: jax.Array) -> Params:
        """Newly initialised parameters for one of the networks."""
        x, z = jnp.zeros((1, *self.inputs.shape)), jnp.zeros((1, self.autoencoder.latent))
        example = {"encoder": (x,), "labeller": (z,), "prior": ()}.get(network, (z, x))
        variables = self.modules[network].init(key, *example)
        require(
            set(variables) == {"params"}, f"the {network} must have parameters only, not {list(variables)}"
        )
        return variables["params"]

    def check(self) -> None:
        names = {"encoder", "decoder", *(["prior"] * bool(self.prior)), *self.params} & set(self.modules)
        shapes = jax.eval_shape(lambda: {name: self.fresh(name, jax.random.key(0)) for name in names})
        check_match(shapes, self.params, f"the weights do not fit a model of {self.inputs.summary}")


CLASSES: tuple[type, ...] = (Clusterer, Autoencoder, Prior, Inputs, Selection)


def sample(
    model: Clusterer | PathLike, count: int = 64, *, seed: int = 0, label: int | str | None = None
) -> np.ndarray:
    """Generates uint8 (count, height, width, channels) images, from the cluster `label` or from them all."""
    model = Clusterer.expect(model)
    require(
        model.inputs.kind == "images",
        f"the model is for {model.inputs.summary}, not images",
    )
    require(
        label is None or str(label) in map(str, range(model.clusters)),
        f"label must be a cluster from 0 to {model.clusters - 1}, not {label}",
    )
    components = None if label is None else jnp.full(count, int(label))
    return np.asarray(to_bytes(model.decode(model.mixture.sample(jax.random.key(seed), count, components))))


@functools.partial(compute.jit, static_argnums=(0, 1))
def _call(
    function: Callable[..., Any], configuration: tuple, variables: Params, batch: Any, *args: Any
) -> Any:
    autoencoder, inputs, prior = configuration
    params = {name: collections["params"] for name, collections in variables.items()}
    model = Clusterer(autoencoder=autoencoder, inputs=inputs, prior=prior, params=params)
    return function(model, inputs.prepare(batch), *args)


def _assign(model: Clusterer, x: jax.Array) -> dict[str, jax.Array]:
    code = model.run("encoder", x)[0]
    probabilities = model.mixture.responsibilities(code)
    found = {"code": code, "cluster": probabilities.argmax(1), "probabilities": probabilities}
    if "labeller" in model.params:
        classes, tags = model.run("labeller", code)
        found |= {"classes": nn.softmax(classes), "tags": nn.sigmoid(tags)}
    return found


def _reconstruct(model: Clusterer, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x, model.run("decoder", model.run("encoder", x)[0], method="expected")


def _elbo(model: Clusterer, x: jax.Array, key: jax.Array, mask: jax.Array | None) -> jax.Array:
    mean, log_variance = model.run("encoder", x)
    z = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    return -model.run("decoder", z, x, mask) - kl_bound(mean, log_variance, model.mixture)


def _uncertainty(model: Clusterer, x: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    def predict(key: jax.Array) -> jax.Array:
        return model.mixture.responsibilities(model.run("encoder", x, rngs={"dropout": key})[0])

    return predictive(predict, key)
