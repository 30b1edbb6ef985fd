"""Training: first a plain VAE, then one whose prior is a mixture (after VaDE, Jiang et al., 2017)."""

import dataclasses
import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ganjax import config
from ganjax.gmvae import mixture_fit, warps
from ganjax.gmvae.evaluation import BATCH
from ganjax.gmvae.inputs import Inputs
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.networks import Autoencoder, Prior
from ganjax.gmvae.sources import spread_out
from ganjax.losses.decorrelation import decorrelation
from ganjax.losses.mixtures import Mixture, kl_bound, monte_carlo_kl, overlap
from ganjax.losses.mmd import mmd
from ganjax.nn import compute, replicas
from ganjax.training import Adam, Network, Schedule, State
from ganjax.training.schedules import OneCycle, SigmoidWarmup
from ganjax.types import Batch, Params, PyTree, Scalars, require, require_choice, require_positive
from ganjax.weights import Model


@dataclasses.dataclass(frozen=True)
class Pretraining:
    """A VAE whose prior is the standard normal. Terms are in nats per example."""

    autoencoder: Autoencoder = Autoencoder()
    optimizer: Adam = Adam(3e-3, OneCycle(rise=0.15, fall=0.75), clip=100.0)
    objective: Literal["elbo", "mmd", "both"] = "elbo"
    """What draws codes to the prior: each one's KL, the batch's MMD, or both."""
    warmup: Schedule = SigmoidWarmup()
    """A factor on the KL and the MMD."""
    kl_weight: float = 1.0
    kl_draws: int | None = None
    """Estimates the KL from so many draws. None for a closed-form upper bound."""
    mmd_weight: float = 1.0
    """Per value in an example, so that the MMD keeps its size beside the likelihood."""
    decorrelation_weight: float = 0.0
    prediction_weight: float = 0.0
    """For a second decoder, which predicts the next window."""
    label_weight: float = 0.0
    """For a head that predicts whatever labels the data has. At 0, training never sees a label."""
    jitter: float = 0.0
    """The encoder sees images randomly warped by this much, and the decoder must undo it."""

    def __post_init__(self) -> None:
        require_choice(self, "objective")
        require_positive(self, "kl_draws")
        for field in dataclasses.fields(self):
            if field.name.endswith(("_weight", "jitter")):
                require(getattr(self, field.name) >= 0, f"{field.name} must not be negative")

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        model = self._starting_model(key, data, start)
        networks = {
            name: self.optimizer.attach(Network(model.modules[name], params, {}))
            for name, params in model.params.items()
        }
        return State.create(key, networks, {"inputs": model.inputs})

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        model = self.export(state, None)
        gradients, scalars = jax.grad(
            lambda params: self._loss(model.replace(params=params), state, batch), has_aux=True
        )(model.params)
        rate = self.optimizer.rate(state)
        networks = {
            name: self.optimizer.update(n, gradients[name], rate) for name, n in state.networks.items()
        }
        return state.advance(**networks), scalars | {"learning_rate": rate}

    def export(self, state: State, data: Any) -> Clusterer:
        prior: Any = state.networks["prior"].module if "prior" in state.networks else None
        params = {name: network.params for name, network in state.networks.items()}
        return Clusterer(
            autoencoder=self.autoencoder, inputs=state.extras["inputs"], prior=prior, params=params
        )

    def _loss(self, model: Clusterer, state: State, batch: Batch) -> tuple[jax.Array, Scalars]:
        seen = x = model.inputs.prepare(batch["x"])
        if self.jitter:
            keys = replicas.example_keys(state.key_for("jitter"), len(x))
            seen = jax.vmap(warps.jitter, (0, 0, None))(keys, x, self.jitter)
        rngs = {"dropout": state.key_for("dropout")}
        mean, log_variance = model.run("encoder", seen, rngs=rngs)
        keys = replicas.example_keys(state.key_for("noise"), len(x))
        noise = jax.vmap(lambda key: jax.random.normal(key, (self.kl_draws or 1, mean.shape[1])))(keys)
        z = mean + jnp.exp(log_variance / 2) * noise[:, 0]
        prior, annealed = model.mixture, self.warmup(state.step, state.horizon)

        terms: dict[str, Any] = {"reconstruction": (1.0, model.run("decoder", z, x, rngs=rngs))}
        if self.objective != "mmd":
            kl = functools.partial(monte_carlo_kl, noise=noise) if self.kl_draws else kl_bound
            terms["kl"] = annealed * self.kl_weight, kl(mean, log_variance, prior)
        if self.objective != "elbo":
            codes = replicas.gather(z)
            require(len(codes) > 1, "the MMD needs a batch_size of at least 2")
            draws = jax.lax.stop_gradient(prior.sample(state.key_for("prior"), len(codes)))
            terms["mmd"] = annealed * self.mmd_weight * math.prod(x.shape[1:]), mmd(codes, draws)
        if self.decorrelation_weight:
            terms["correlation"] = self.decorrelation_weight, decorrelation(replicas.gather(mean))
        if self.prediction_weight:
            surprise = model.run("predictor", z, model.inputs.prepare(batch["next"]), rngs=rngs)
            terms["prediction"] = self.prediction_weight, surprise * batch["has_next"]
        if self.label_weight:
            terms["labelling"] = self.label_weight, _label_loss(batch, *model.run("labeller", z))
        terms |= self._prior_terms(prior, z)

        scalars = {name: replicas.mean(term) for name, (_, term) in terms.items()}
        loss = sum((weight * scalars[name] for name, (weight, _) in terms.items()), jnp.zeros(()))
        return loss, scalars | {"loss": loss, "warmup": annealed}

    def _prior_terms(self, prior: Mixture, z: jax.Array) -> dict[str, Any]:
        return {}

    def _starting_model(self, key: jax.Array, data: Any, start: Model | None) -> Clusterer:
        inputs: Inputs = data.inputs
        require(not self.jitter or inputs.kind == "images", f"jitter is for images, not {inputs.summary}")
        require(not self.label_weight or inputs.classes or inputs.tags, "label_weight needs data with labels")
        require(
            not self.prediction_weight or data.has_next is not None,
            "prediction_weight needs windows that are cut from a time series",
        )
        kept = {}
        if start is not None:
            start = Clusterer.expect(start)
            inputs, kept = self._inputs_from(start, inputs), dict(start.params)
            if (start.inputs.classes, start.inputs.tags) != (inputs.classes, inputs.tags):
                kept.pop("labeller", None)
        model = Clusterer(autoencoder=self.autoencoder, inputs=inputs)
        wanted = {
            "encoder": 1,
            "decoder": 1,
            "predictor": self.prediction_weight,
            "labeller": self.label_weight,
        }
        params = {
            name: kept.get(name)
            or compute.once(functools.partial(model.fresh, name), jax.random.fold_in(key, i))
            for i, (name, weight) in enumerate(wanted.items())
            if weight
        }
        return dataclasses.replace(model, params=params)

    def _inputs_from(self, start: Clusterer, inputs: Inputs) -> Inputs:
        """The data's inputs, scaled as the starting model's were."""
        old = start.inputs
        require(
            (old.shape, old.pose is None) == (inputs.shape, inputs.pose is None),
            f"the starting model is for {old.summary}, but the data is {inputs.summary}",
        )
        heading = "the starting model's settings are not the recipe's"
        config.require_same(start.autoencoder, self.autoencoder, heading)
        if old.pose and inputs.pose:
            config.require_same(old.pose, inputs.pose, heading)
        return dataclasses.replace(inputs, mean=old.mean, scale=old.scale)


@dataclasses.dataclass(frozen=True)
class Clustering(Pretraining):
    """Fits a mixture to the codes, then trains it as the prior, together with the networks."""

    optimizer: Adam = Adam(1e-3, OneCycle(rise=0.15, fall=0.75), clip=100.0)
    warmup: Schedule = SigmoidWarmup(0.0)
    clusters: int = 10
    covariance: Literal["full", "diagonal"] = "full"
    overlap_weight: float = 0.0
    fit_examples: int = 10_000
    fit_starts: int = 4
    """Runs of EM, of which the likeliest is kept. A starting model with such a prior keeps its own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "covariance")
        require_positive(self, "clusters", "fit_examples", "fit_starts")
        require(self.clusters <= 500, f"clusters must be at most 500, not {self.clusters}")

    def _prior_terms(self, prior: Mixture, z: jax.Array) -> dict[str, Any]:
        terms = {"overlap": (self.overlap_weight, overlap(prior))} if self.overlap_weight else {}
        if self.objective == "mmd":  # with no KL to move it, the prior follows the codes by their likelihood
            terms["prior_fit"] = 1.0, -prior.log_prob(jax.lax.stop_gradient(z))
        return terms

    def _starting_model(self, key: jax.Array, data: Any, start: Model | None) -> Clusterer:
        model = super()._starting_model(key, data, start)
        prior = Prior(self.clusters, self.autoencoder.latent, self.covariance == "full")
        if start is not None and Clusterer.expect(start).prior == prior:
            params = start.params["prior"]
        else:
            params = prior.params_for(self._fit_mixture(key, data, model))
        return dataclasses.replace(model, prior=prior, params=model.params | {"prior": params})

    def _fit_mixture(self, key: jax.Array, data: Any, model: Clusterer) -> Mixture:
        count, k, d = min(len(data), self.fit_examples), self.clusters, self.autoencoder.latent
        require(count >= max(k, 2), f"{count} example(s) are too few for {k} clusters")

        @jax.jit
        def encode(params: Params, x: jax.Array) -> Any:
            return model.modules["encoder"].apply({"params": params}, model.inputs.prepare(x))

        parts, seeds = math.ceil(count / BATCH), np.random.PCG64(0)
        with compute.using(compute.Compute.choose("float32")):
            encoded = [
                encode(model.params["encoder"], data.read(indices, seeds.random_raw(len(indices)))["x"])
                for indices in spread_out(len(data), count - count % parts).reshape(parts, -1)
            ]
        mean, log_variance = map(jnp.concatenate, zip(*encoded, strict=True))
        fit = functools.partial(
            mixture_fit.fit, clusters=k, full=self.covariance == "full", starts=self.fit_starts
        )
        arguments = mean, jnp.exp(log_variance).mean(0), jax.random.bits(key)
        if not isinstance(mean, jax.core.Tracer):  # a callback can deadlock on a single CPU core
            return Mixture(*map(jnp.asarray, fit(*jax.device_get(arguments))))
        shapes = tuple(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((k,), (k, d), (k, d, d)))
        return Mixture(*jax.pure_callback(fit, shapes, *arguments))


def _label_loss(batch: Batch, classes: jax.Array, tags: jax.Array) -> jax.Array:
    """Each example's cross-entropy. An unknown label (-1) or tag (NaN) adds nothing."""
    loss = jnp.zeros(len(classes))
    if classes.size:
        loss += optax.softmax_cross_entropy(classes, jax.nn.one_hot(batch["label"], classes.shape[1]))
    if tags.size:
        each = optax.sigmoid_binary_cross_entropy(tags, jnp.nan_to_num(batch["tags"]))
        loss += (each * ~jnp.isnan(batch["tags"])).sum(1)
    return loss
