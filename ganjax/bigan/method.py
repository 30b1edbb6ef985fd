"""BiGAN (Donahue et al., 2017): a discriminator tells pairs (x, E(x)) from pairs (G(z), z)."""

import dataclasses
import functools
import math
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax

from ganjax import config
from ganjax.bigan.augment import Augmentation, warp
from ganjax.bigan.model import NETWORKS, BiGAN
from ganjax.bigan.networks.given import Given
from ganjax.bigan.networks.residual import ResidualDiscriminator, ResidualEncoder, ResidualGenerator
from ganjax.bigan.space import Space, unit_length
from ganjax.data.source import batch_at
from ganjax.losses import adversarial, contrastive, penalties, pixel
from ganjax.nn import replicas
from ganjax.training import Adam, Cosine, Network, State
from ganjax.training.optimizers import update_ema
from ganjax.types import (
    Batch,
    Params,
    PyTree,
    Scalars,
    require,
    require_choice,
    require_fraction,
    require_positive,
)
from ganjax.weights import Model

Pair = tuple[jax.Array, jax.Array]
"""Pictures and their codes."""
_AVERAGED = ("generator", "encoder")


@dataclasses.dataclass(frozen=True)
class Bidirectional:
    """A step for the discriminator, then one for the generator and encoder on the same batch."""

    generator: nn.Module = ResidualGenerator()
    encoder: nn.Module = ResidualEncoder()
    discriminator: nn.Module = ResidualDiscriminator()
    latent: int = 64
    optimizer: Adam = Adam(1e-3, Cosine(floor=0.1, warmup=20), b1=0.5, b2=0.99)
    """Each of the three networks has one of its own, with these settings."""
    encoder_speed: float = 1.0
    """The encoder's learning rate over the generator's."""
    discriminator_speed: float = 1.0
    """Likewise."""
    loss: Literal["logistic", "hinge", "least_squares", "relativistic", "relativistic_average"] = (
        "relativistic"
    )
    gamma: float | None = None
    """The weight of R1 and R2. None sets it from the picture's size and the batch's, and 0 turns them off."""
    penalty_every: int = 8
    """Applies R1 and R2 only every so many steps, that many times as strongly."""
    reconstruction: float = 40.0
    """The weight of the mean squared error of G(E(x)). The original BiGAN has none."""
    contrast: float = 40.0
    """The weight of a loss for recognising a warped picture by its features. The original has none."""
    warp: float = 0.07
    """How far such a picture is moved and bent, as a share of its side."""
    l2: float = 0.0
    """The weight of an L2 penalty on the kernels of all three networks."""
    augmentation: Augmentation = Augmentation()
    conditional: bool = False
    """Tells the generator and discriminator each example's class, and has the encoder learn to infer it."""
    enlarge: int = 1
    """Repeats each pixel so many times in both directions."""
    ema: float = 0.999

    def __post_init__(self) -> None:
        require_positive(self, "latent", "encoder_speed", "discriminator_speed", "penalty_every", "enlarge")
        require_choice(self, "loss")
        require_fraction(self, "ema")
        for name in ("gamma", "reconstruction", "contrast", "warp", "l2"):
            require((getattr(self, name) or 0) >= 0, f"{name} must not be negative")

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        model = self._starting_model(key, data, start)
        networks = {
            name: self.optimizer.attach(
                Network(getattr(model, name), model.params[name], model.variables.get(name, {})),
                ema=name in _AVERAGED,
            )
            for name in NETWORKS
        }
        statistics = {name: networks[name].variables for name in _AVERAGED}
        return State.create(key, networks, {"space": model.space, "statistics": statistics})

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        generator, encoder, discriminator = (state.networks[name] for name in NETWORKS)
        discriminator_loss, opponent_loss = adversarial.GAMES[self.loss]
        space, count = state.extras["space"], len(batch["image"])
        x = space.to_network(batch["image"])
        keys = replicas.example_keys(state.key_for("examples"), count)
        given = space.given(batch["label"] if self.conditional else jnp.zeros(count, int), keys)
        z = jax.vmap(lambda key: jax.random.normal(key, (self.latent,)))(given.fork("z").keys)

        def propose(g: Params, e: Params) -> tuple[tuple[Pair, Pair, jax.Array], tuple]:
            """The real pair, the generated pair, and the losses that need no discriminator."""
            generated, g_variables = generator(g, z, given.fork("generator"))
            (outputs, features), e_variables = encoder(e, x, given.fork("encoder"))
            code, logits = jnp.split(outputs, [self.latent], 1)
            own, terms = jnp.zeros(()), {}
            if self.reconstruction:
                terms["pixel_error"] = pixel.l2(generator(g, code, given.fork("again"))[0], x)
                own += self.reconstruction * terms["pixel_error"]
            if self.contrast:
                view = warp(x, given.fork("warp").keys, self.warp)
                (_, view_features), _ = encoder(e, view, given.fork("view"))
                terms["contrast"] = contrastive.info_nce(unit_length(view_features), unit_length(features))
                own += self.contrast * terms["contrast"]
            if self.conditional:
                terms["class_loss"] = replicas.mean(optax.softmax_cross_entropy(logits, given.labels))
                own += terms["class_loss"]
            return ((x, code), (generated, z), own), (g_variables, e_variables, terms)

        (real, fake, own), pull_back, (g_variables, e_variables, terms) = jax.vjp(
            propose, generator.params, encoder.params, has_aux=True
        )

        # Side by side, the two kinds share each layer's launch and each keeps its own batch statistics.
        both = jax.tree.map(
            lambda *kinds: jnp.stack(kinds), (real, given.fork("real")), (fake, given.fork("fake"))
        )

        def judge(d: Params) -> tuple[jax.Array, tuple]:
            scores, variables = jax.vmap(functools.partial(self._scores, discriminator, d))(*both)
            on_real = jax.tree.map(lambda v: v[0], variables)
            return _summed(discriminator_loss, *scores), (on_real, *map(replicas.mean, scores))

        (d_loss, (d_variables, real_score, fake_score)), d_gradients = jax.value_and_grad(
            judge, has_aux=True
        )(discriminator.params)
        if self.gamma != 0:
            terms["penalty"], steepness = self._penalty(state, *both)
            d_gradients = jax.tree.map(jnp.add, d_gradients, steepness)
        discriminator = self._update(state, "discriminator", d_gradients, d_variables)

        def fool(real: Pair, fake: Pair, own: jax.Array) -> tuple[jax.Array, Scalars]:
            real_scores, _ = self._scores(discriminator, discriminator.params, real, given.fork("real 2"))
            fake_scores, _ = self._scores(discriminator, discriminator.params, fake, given.fork("fake 2"))
            loss = _summed(opponent_loss, fake_scores, real_scores)
            # Each network's part, with the other's scores at the point of indecision.
            parts = {
                "generator_loss": _summed(opponent_loss, fake_scores, 0 * real_scores),
                "encoder_loss": _summed(opponent_loss, 0 * fake_scores, real_scores),
            }
            return loss + own, parts

        (loss, parts), slopes = jax.value_and_grad(fool, (0, 1, 2), has_aux=True)(real, fake, own)
        g_gradients, e_gradients = pull_back(slopes)
        generator = self._update(state, "generator", g_gradients, g_variables)
        encoder = self._update(state, "encoder", e_gradients, e_variables)
        scalars = {
            "loss": loss,
            "discriminator_loss": d_loss,
            "real_score": real_score,
            "fake_score": fake_score,
            "learning_rate": self.optimizer.rate(state),
        }
        state = self._average(state, generator=generator, encoder=encoder).advance(
            discriminator=discriminator
        )
        return state, scalars | parts | terms

    def export(self, state: State, data: Any) -> BiGAN:
        networks = state.networks
        variables = {name: network.variables for name, network in networks.items()} | state.extras[
            "statistics"
        ]
        return dataclasses.replace(
            self._blank(state.extras["space"]),
            params={name: network.final_params for name, network in networks.items()},
            variables={name: tree for name, tree in variables.items() if tree},
        )

    def _scores(self, network: Network, params: Params, pair: Pair, given: Given) -> tuple[jax.Array, Params]:
        keys = given.fork("augmentation").keys
        assert keys is not None
        (scores, _), variables = network(params, self.augmentation(pair[0], keys), pair[1], given)
        return scores, variables

    def _penalty(self, state: State, pairs: Pair, given: Given) -> tuple[jax.Array, Params]:
        """R1 and R2 of the stacked kinds, weighted, and their gradient. On a lazy step both are zero."""
        network = state.networks["discriminator"]
        batch_size = pairs[1].shape[1] * (lax.axis_size(replicas.AXIS) if replicas.axis() else 1)
        gamma = self.gamma or penalties.automatic_gamma(*given.shape[:2], batch_size)

        def penalty(params: Params) -> jax.Array:
            def steepness(pair: Pair, given: Given) -> jax.Array:
                return penalties.gradient_penalty(
                    lambda *x: self._scores(network, params, x, given)[0], *pair
                )

            return gamma / 2 * self.penalty_every * jax.vmap(steepness)(pairs, given).sum()

        def skip(params: Params) -> tuple[jax.Array, Params]:
            return jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)

        if self.penalty_every == 1:
            return jax.value_and_grad(penalty)(network.params)
        return lax.cond(
            state.step % self.penalty_every == 0, jax.value_and_grad(penalty), skip, network.params
        )

    def _update(self, state: State, name: str, gradients: Params, variables: Params) -> Network:
        network = state.networks[name]
        if self.l2:
            gradients = optax.tree.add_scale(gradients, self.l2, jax.grad(penalties.l2)(network.params))
        speed = {"encoder": self.encoder_speed, "discriminator": self.discriminator_speed}.get(name, 1)
        rate = speed * self.optimizer.rate(state)
        return self.optimizer.update(network.replace(variables=variables), gradients, rate)

    def _average(self, state: State, **networks: Network) -> State:
        """The state with these networks. Batch statistics are averaged as the weights are, to match them."""
        statistics = {}
        for name, network in networks.items():
            networks[name] = update_ema(network, self.ema, state.step)
            as_weights = network.replace(params=network.variables, ema=state.extras["statistics"][name])
            statistics[name] = update_ema(as_weights, self.ema, state.step).ema
        return state.replace(
            networks=state.networks | networks, extras=state.extras | {"statistics": statistics}
        )

    def _blank(self, space: Space) -> BiGAN:
        return BiGAN(**{name: getattr(self, name) for name in NETWORKS}, space=space)

    def _starting_model(self, key: jax.Array, data: Any, start: Model | None) -> BiGAN:
        require(not self.conditional or data.classes, "conditional needs data with labels, and this has none")
        space = Space(data.shape, self.latent, self.enlarge, data.classes if self.conditional else ())
        sample = batch_at(data, 0, 0, min(max((1 << 22) // math.prod(data.shape), 8), 512))["image"]
        if start is None:
            return self._blank(space.spanning(sample)).initialised(key)
        model = BiGAN.expect(start)
        space = dataclasses.replace(
            space, dtype=sample.dtype.name, low=model.space.low, high=model.space.high
        )
        config.require_same(
            model, self._blank(space), "the starting model does not fit the recipe and its data"
        )
        return model


def _summed(loss: adversarial.Loss, favoured: jax.Array, other: jax.Array) -> jax.Array:
    """The sum of a loss over each of the discriminator's scores."""
    return jnp.stack([loss(a, b) for a, b in zip(favoured.T, other.T, strict=True)]).sum()
