"""Distribution augmentation (Jun et al., 2020): draw a transform t, and maximise log p(t(x) | t)."""

import dataclasses
from typing import Any

import jax

from ganjax import config
from ganjax.data.mixture import Mixture
from ganjax.distaug.augmentations import Augmentations
from ganjax.distaug.model import ImageModel, bits, sequences
from ganjax.distaug.networks import Transformer
from ganjax.nn import compute, replicas
from ganjax.training import Adam, Cosine, Network, State, accumulate
from ganjax.training.optimizers import update_ema
from ganjax.types import Batch, Params, PyTree, Scalars, require, require_fraction, require_positive
from ganjax.weights import Model

MAX_TOKENS = 1 << 18


@dataclasses.dataclass(frozen=True)
class DistAug:
    transformer: Transformer = Transformer()
    augmentations: Augmentations = Augmentations()
    optimizer: Adam = Adam(3.5e-4, Cosine(floor=0, warmup=15_000), clip=1.0, weight_decay=0.01)
    ema: float = 0.999
    micro_batches: int = 1

    def __post_init__(self) -> None:
        require_positive(self, "micro_batches")
        require_fraction(self, "ema")

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        require(not data.precise, f"the transformer models 8-bit pictures, but the data is {data.dtype}")
        height, width, channels = data.shape
        require(
            height * width * channels <= MAX_TOKENS,
            f"{width}x{height} pictures have over {MAX_TOKENS:,} sub-pixels; choose a --size or --crop",
        )
        model = self._model(data, {})
        if start is None:
            params = compute.once(model.fresh, key)
        else:
            start = ImageModel.expect(start)
            # Dropout is a matter of training. The other settings give the weights their meaning.
            heading = "the starting model does not fit the recipe and its data"
            trained = start.transformer.clone(dropout=self.transformer.dropout)
            config.require_same(trained, self.transformer, heading)
            config.require_same(start.layout, model.layout, heading)
            params = start.params["transformer"]
        network = self.optimizer.attach(Network(self.transformer, params, {}), ema=True)
        return State.create(key, {"transformer": network}, {"layout": model.layout})

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        network, count = state.networks["transformer"], len(batch["image"])
        pictures, codes = self.augmentations.draw(replicas.example_keys(state.key_for("codes"), count), batch)
        values, context, _ = sequences(self.augmentations, state.extras["layout"], pictures, codes)
        dropout_keys = replicas.example_keys(state.key_for("dropout"), count)

        def loss(params: Params, inputs: tuple) -> jax.Array:
            return replicas.mean(bits(network(params, *inputs)[0], inputs[0]))

        value, gradients = accumulate(
            lambda inputs: jax.value_and_grad(loss)(network.params, inputs),
            (values, context, dropout_keys),
            self.micro_batches,
        )
        rate = self.optimizer.rate(state)
        network = update_ema(self.optimizer.update(network, gradients, rate), self.ema, state.step)
        return state.advance(transformer=network), {"loss": value, "learning_rate": rate}

    def export(self, state: State, data: Any) -> ImageModel:
        return self._model(data, {"transformer": state.networks["transformer"].final_params})

    def _model(self, data: Any, params: Params) -> ImageModel:
        return ImageModel(
            transformer=self.transformer,
            shape=data.shape,
            augmentations=self.augmentations,
            sources=len(data.sources) if isinstance(data, Mixture) else 1,
            params=params,
        )
