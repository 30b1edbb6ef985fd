"""Encoders, decoders and the prior."""

import dataclasses
import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax.gmvae.inputs import Inputs
from ganjax.losses.mixtures import Mixture
from ganjax.nn.dense import Conv1d, dense
from ganjax.nn.dropout import MonteCarloDropout
from ganjax.nn.recurrent import BiGRU
from ganjax.types import Params, require, require_choice, require_fraction, require_positive

Shape = tuple[int, ...]
Architecture = Literal["conv", "recurrent", "dense"]
_HE = nn.initializers.he_uniform()


class DenseEncoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = nn.relu(dense(3 * self.width // 2, kernel_init=_HE)(x.reshape(x.shape[0], -1)))
        return nn.relu(dense(self.width, kernel_init=_HE)(h))


class DenseDecoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, z: jax.Array, shape: Shape) -> jax.Array:
        h = nn.relu(dense(self.width, kernel_init=_HE)(z))
        h = nn.relu(dense(3 * self.width // 2, kernel_init=_HE)(h))
        return dense(math.prod(shape))(h).reshape(-1, *shape)


class ConvEncoder(nn.Module):
    """Mixes each frame's features, then halves time twice."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = nn.silu(Conv1d(self.width, size=1)(x))
        h = nn.silu(Conv1d(self.width, stride=2)(h))
        h = nn.silu(Conv1d(self.width, stride=2)(h))
        return nn.silu(dense(2 * self.width)(h.reshape(h.shape[0], -1)))


class ConvDecoder(nn.Module):
    """Doubles time twice, by convolutions that each give two frames at once."""

    width: int

    @nn.compact
    def __call__(self, z: jax.Array, shape: Shape) -> jax.Array:
        h = nn.silu(dense(2 * self.width)(z))
        h = nn.silu(dense(math.ceil(shape[0] / 4) * self.width)(h))
        for _ in range(2):
            h = nn.silu(Conv1d(2 * self.width)(h.reshape(z.shape[0], -1, self.width)))
        return Conv1d(shape[1], size=1)(h.reshape(z.shape[0], -1, self.width))[:, : shape[0]]


class RecurrentEncoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = BiGRU(self.width)(x.swapaxes(0, 1))
        h = BiGRU(self.width)(h)
        return jnp.concatenate([h[-1, :, : self.width], h[0, :, self.width :]], -1)  # each way's last state


class RecurrentDecoder(nn.Module):
    width: int

    @nn.compact
    def __call__(self, z: jax.Array, shape: Shape) -> jax.Array:
        h = BiGRU(self.width)(z[None], repeats=shape[0])
        h = BiGRU(self.width)(h)
        return Conv1d(shape[1], size=1)(h).swapaxes(0, 1)


class Posterior(nn.Module):
    """q(z | x): a mean and a log-variance."""

    body: nn.Module
    latent: int
    dropout: float

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = MonteCarloDropout(self.dropout)(self.body(x))
        mean, log_variance = jnp.split(dense(2 * self.latent, name="head")(h).astype(jnp.float32), 2, -1)
        return mean, jnp.clip(log_variance - 3, -16, 8)  # starting narrow lets the decoder learn to use z


class Likelihood(nn.Module):
    """p(x | z)."""

    body: nn.Module
    shape: Shape
    family: str

    def setup(self) -> None:
        learned = self.family == "gaussian-learned"
        self.spread = self.param("scale", nn.initializers.zeros, self.shape[-1:]) if learned else None

    def __call__(self, z: jax.Array, x: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        """-log p(x | z) for each example, in nats. Only the values that the mask keeps count."""
        y = self.body(z, self.shape).astype(jnp.float32)
        if self.family == "bernoulli":
            each = nn.softplus(y) - y * x
        else:
            # The floor keeps a constant feature from being worth infinitely much.
            scale = 1.0 if self.spread is None else 0.05 + 0.95 * jnp.exp(self.spread)
            each = jnp.square((x - y) / scale) / 2 + jnp.log(scale * math.sqrt(2 * math.pi))
        return (each if mask is None else each * mask).reshape(x.shape[0], -1).sum(1)

    def expected(self, z: jax.Array) -> jax.Array:
        y = self.body(z, self.shape).astype(jnp.float32)
        return nn.sigmoid(y) if self.family == "bernoulli" else y


class Labeller(nn.Module):
    """Logits for an example's class, and for each of its tags."""

    classes: int
    tags: int

    @nn.compact
    def __call__(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = dense(self.classes + self.tags)(nn.silu(dense(64)(z))).astype(jnp.float32)
        return logits[:, : self.classes], logits[:, self.classes :]


class Prior(nn.Module):
    """p(z), a mixture, with parameters that are free of constraints."""

    clusters: int
    latent: int
    full: bool

    @nn.compact
    def __call__(self) -> Mixture:
        zeros, k, d = nn.initializers.zeros, self.clusters, self.latent
        whiteners = jnp.eye(d) * jnp.exp(self.param("log_precision", zeros, (k, 1, d)) / 2)
        if self.full:
            whiteners += jnp.triu(self.param("shear", zeros, (k, d, d)), 1)
        log_weights = nn.log_softmax(self.param("logits", zeros, (k,)))
        return Mixture(log_weights, self.param("means", zeros, (k, d)), whiteners)

    @nn.nowrap
    def params_for(self, mixture: Mixture) -> Params:
        """The parameters at which this is the given mixture."""
        log_precision = 2 * jnp.log(jnp.diagonal(mixture.whiteners, 0, 1, 2))[:, None]
        params = {"logits": mixture.log_weights, "means": mixture.means, "log_precision": log_precision}
        return params | ({"shear": jnp.triu(mixture.whiteners, 1)} if self.full else {})


_BODIES = {
    "conv": (ConvEncoder, ConvDecoder),
    "recurrent": (RecurrentEncoder, RecurrentDecoder),
    "dense": (DenseEncoder, DenseDecoder),
}


@dataclasses.dataclass(frozen=True)
class Autoencoder:
    """The architecture and sizes of the VAE's encoder and decoder, or networks of your own."""

    architecture: Architecture | None = None
    """None is "conv" for windows, and "dense" for vectors and images."""
    latent: int = 6
    width: int = 32
    likelihood: Literal["gaussian", "gaussian-learned", "bernoulli"] = "gaussian"
    """A Gaussian has unit variance, or a learned one for each feature. "bernoulli" is for images."""
    dropout: float = 0.0
    encoder: nn.Module | None = None
    """Your own, from a batch to (batch, features)."""
    decoder: nn.Module | None = None
    """Your own, from (batch, latent) and an example's shape to a batch of that shape."""

    def __post_init__(self) -> None:
        require_positive(self, "latent", "width")
        require_choice(self, "likelihood")
        require(
            self.architecture in (None, *_BODIES),
            f"architecture must be one of {', '.join(_BODIES)}, not {self.architecture!r}",
        )
        require_fraction(self, "dropout")

    def modules(self, inputs: Inputs) -> dict[str, nn.Module]:
        """Every network but the prior that a model of such inputs can have, by name."""
        architecture = self.architecture or ("conv" if inputs.kind == "windows" else "dense")
        require(
            architecture == "dense" or inputs.kind == "windows",
            f"the {architecture} architecture is for time series, but the data is {inputs.summary}",
        )
        require(
            self.likelihood != "bernoulli" or inputs.kind == "images",
            f"the bernoulli likelihood is for images, but the data is {inputs.summary}",
        )
        encoder, decoder = (body(self.width, parent=None) for body in _BODIES[architecture])
        likelihood = Likelihood(self.decoder or decoder, inputs.shape, self.likelihood, parent=None)
        return {
            "encoder": Posterior(self.encoder or encoder, self.latent, self.dropout, parent=None),
            "decoder": likelihood,
            "predictor": likelihood,
            "labeller": Labeller(len(inputs.classes), inputs.tags, parent=None),
        }
