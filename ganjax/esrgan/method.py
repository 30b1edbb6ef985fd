"""ESRGAN's two phases (Wang et al., 2018): a pixel loss, then adversarial and perceptual ones."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ganjax import config
from ganjax.esrgan.crops import Crops
from ganjax.esrgan.degradations import Degradation
from ganjax.esrgan.examples import Examples, prepare
from ganjax.esrgan.model import Scaling, Upscaler
from ganjax.esrgan.networks.discriminators import VGGDiscriminator
from ganjax.losses import adversarial, pixel
from ganjax.losses.perceptual import Perceptual
from ganjax.nn.replicas import mean
from ganjax.training import Adam, Network, State, accumulate
from ganjax.training.optimizers import update_ema
from ganjax.types import (
    Batch,
    Params,
    PyTree,
    Scalars,
    UserError,
    require,
    require_fraction,
    require_positive,
)
from ganjax.weights import Model

Loss = Callable[[jax.Array, jax.Array], jax.Array]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Inputs:
    """What the generator takes. The starting model decides it, or else the data."""

    channels: int
    scaling: Scaling | None


@dataclasses.dataclass(frozen=True)
class PixelPhase:
    """Trains the generator to match the large picture pixel by pixel."""

    generator: nn.Module | None = None
    """None takes the architecture of the model that the stage starts from."""
    optimizer: Adam = Adam(2e-4)
    pixel_loss: Loss = pixel.l1
    degradation: Degradation | None = None
    """How small pictures are made from large ones. None for MATLAB's bicubic."""
    flips: bool | None = None
    """Random flips and turns. None for photos only, since they falsify vector fields."""
    ema: float = 0.999
    micro_batches: int = 1

    def __post_init__(self) -> None:
        require_positive(self, "micro_batches")
        require_fraction(self, "ema")

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        model = self._starting_model(key, data, start)
        generator = Network(model.generator, model.params["generator"], model.variables.get("generator", {}))
        networks = {"generator": self.optimizer.attach(generator, ema=True)}
        return State.create(key, networks, {"inputs": _Inputs(model.channels, model.scaling)})

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        generator = state.networks["generator"]

        def loss(params: Params, x: Examples) -> tuple[jax.Array, Params]:
            output, variables = generator(params, x.low)
            return self._pixel_loss(x.hide_holes(output), x), variables

        (value, variables), gradients = accumulate(
            lambda x: jax.value_and_grad(loss, has_aux=True)(generator.params, x),
            self._examples(state, batch),
            self.micro_batches,
        )
        rate = self.optimizer.rate(state)
        generator = self.optimizer.update(generator.replace(variables=variables), gradients, rate)
        state = state.advance(generator=update_ema(generator, self.ema, state.step))
        return state, {"loss": value, "learning_rate": rate}

    def export(self, state: State, data: Any) -> Upscaler:
        generator, inputs = state.networks["generator"], state.extras["inputs"]
        return Upscaler(
            generator=generator.module,
            channels=inputs.channels,
            scaling=inputs.scaling,
            params={"generator": generator.final_params},
            variables={"generator": generator.variables} if generator.variables else {},
            extras={"psnr": state.extras["psnr"]} if "psnr" in state.extras else {},
        )

    def _pixel_loss(self, output: jax.Array, x: Examples) -> jax.Array:
        loss = self.pixel_loss(output, x.target)
        return loss if x.valid is None else loss / jnp.maximum(mean(x.valid), 1e-6)

    def _examples(self, state: State, batch: Batch) -> Examples:
        generator, inputs = state.networks["generator"].module, state.extras["inputs"]
        return prepare(
            batch,
            state.key_for("examples"),
            scale=generator.scale,
            unshuffle=getattr(generator, "unshuffle", 1),
            channels=inputs.channels,
            scaling=inputs.scaling,
            flips=inputs.scaling is None if self.flips is None else self.flips,
            degradation=self.degradation,
        )

    def _starting_model(self, key: jax.Array, data: Crops, start: Model | None) -> Upscaler:
        if start is None:
            if self.generator is None:
                raise UserError("this recipe starts from a trained model; name one with --init")
            fresh = Network.create(self.generator, key, jnp.zeros((1, 16, 16, data.channels)))
            trees = {"params": {"generator": fresh.params}, "variables": {"generator": fresh.variables}}
            model = Upscaler(generator=self.generator, channels=data.channels, scaling=data.scaling, **trees)
        else:
            start = Upscaler.expect(start)
            require(start.params, "the starting model has no weights to train")
            require(
                data.scaling or not start.scaling, "the starting model is for fields, but the data is photos"
            )
            model = start.replace(
                generator=self.generator or start.generator, scaling=start.scaling or data.scaling
            )
            heading = "the starting model's generator is not the recipe's (esrgan-finetune takes any)"
            config.require_same(start.generator, model.generator, heading)
        self._check_data(model, data)
        return model

    def _check_data(self, model: Upscaler, data: Crops) -> None:
        grey_for_rgb = (data.channels, model.channels, data.scaling) == (1, 3, None)
        fits = grey_for_rgb or data.channels == model.channels
        require(fits, f"the data has {data.channels} channel(s), but the model is {model.summary}")
        outputs = getattr(model.generator, "out_channels", None)
        require(outputs in (None, model.channels), f"the data has {model.channels} channel(s), not {outputs}")
        require(
            data.scale in (None, model.scale), f"the pairs are x{data.scale}, but the model is x{model.scale}"
        )
        require(data.size >= 4 * model.scale, f"crop must be at least {4 * model.scale} at x{model.scale}")
        unfit = self.degradation and (data.scale or data.scaling)
        require(not unfit, "degradations are made from photos, so they do not go with paired data or fields")


@dataclasses.dataclass(frozen=True)
class GanPhase(PixelPhase):
    """Trains the generator on a weighted sum of perceptual, adversarial and pixel losses."""

    optimizer: Adam = Adam(1e-4)
    """For both networks."""
    discriminator: nn.Module = VGGDiscriminator()
    adversarial_loss: Loss = adversarial.relativistic_average
    perceptual: Perceptual = Perceptual()
    adversarial_weight: float = 5e-3
    pixel_weight: float = 1e-2
    perceptual_weight: float = 1.0
    discriminator_warmup: float = 0.0
    """The fraction of the stage, at its start, in which only the discriminator learns."""

    def load_frozen(self) -> PyTree:
        return self.perceptual.load() if self.perceptual_weight else None

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        state = super().init(key, data, start)
        shapes = {"high": jax.ShapeDtypeStruct((1, data.size, data.size, data.channels), data.dtype)}
        example = jnp.zeros_like(jax.eval_shape(self._examples, state, shapes).high)
        discriminator = Network.create(self.discriminator, state.key_for("discriminator"), example)
        anchor = {"psnr": start.params["generator"]} if start else {}
        networks = state.networks | {"discriminator": self.optimizer.attach(discriminator)}
        return state.replace(networks=networks, extras=state.extras | anchor)

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        generator, discriminator = state.networks["generator"], state.networks["discriminator"]

        def judge(params: Params, real: jax.Array, fake: jax.Array) -> tuple[jax.Array, jax.Array, Params]:
            real_logits, variables = discriminator(params, real)
            return real_logits, discriminator(params, fake)[0], variables

        def generator_loss(params: Params, x: Examples) -> tuple[jax.Array, tuple]:
            output, variables = generator(params, x.low)
            fake = x.hide_holes(output)
            real_logits, fake_logits, _ = judge(discriminator.params, x.high, fake)
            pixels, fooling = self._pixel_loss(fake, x), self.adversarial_loss(fake_logits, real_logits)
            features = self.perceptual(frozen, fake, x.target) if self.perceptual_weight else jnp.zeros(())
            loss = (
                self.perceptual_weight * features
                + self.adversarial_weight * fooling
                + self.pixel_weight * pixels
            )
            terms = {"loss": loss, "pixel": pixels, "adversarial": fooling, "perceptual": features}
            return loss, (fake, variables, terms)

        def discriminator_loss(params: Params, real: jax.Array, fake: jax.Array) -> tuple[jax.Array, tuple]:
            real_logits, fake_logits, variables = judge(params, real, fake)  # XLA shares these passes
            loss = self.adversarial_loss(real_logits, fake_logits)
            logits = {"real_logit": mean(real_logits), "fake_logit": mean(fake_logits)}
            return loss, (variables, {"discriminator_loss": loss, **logits})

        def gradients(x: Examples) -> tuple:
            g, (fake, g_variables, g_scalars) = jax.grad(generator_loss, has_aux=True)(generator.params, x)
            d, (d_variables, d_scalars) = jax.grad(discriminator_loss, has_aux=True)(
                discriminator.params, x.high, fake
            )
            return g, g_variables, d, d_variables, g_scalars | d_scalars

        g, g_variables, d, d_variables, scalars = accumulate(
            gradients, self._examples(state, batch), self.micro_batches
        )
        rate = self.optimizer.rate(state)
        warm = state.step >= self.discriminator_warmup * state.horizon
        generator = self.optimizer.update(generator.replace(variables=g_variables), g, rate * warm)
        discriminator = self.optimizer.update(discriminator.replace(variables=d_variables), d, rate)
        state = state.advance(
            generator=update_ema(generator, self.ema, state.step), discriminator=discriminator
        )
        return state, scalars | {"learning_rate": rate}
