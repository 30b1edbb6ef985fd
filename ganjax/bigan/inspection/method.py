"""Filling the memory banks, a batch of tiles at a time."""

import dataclasses
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from ganjax import backbones, config
from ganjax.bigan.inspection.features import PatchFeatures, load_backbone, locate
from ganjax.bigan.inspection.memory import Bank, coreset
from ganjax.bigan.inspection.model import Inspector
from ganjax.bigan.space import Space
from ganjax.data.source import batch_at
from ganjax.nn import replicas
from ganjax.training import Network, State
from ganjax.types import Batch, Params, Scalars, require, require_positive
from ganjax.weights import Model

LARGEST_MEMORY = 32_768
"""A step holds the products of all pairs of patches, which at this size take 5 GB."""


@dataclasses.dataclass(frozen=True)
class Coreset:
    """Each step keeps the most varied of the memory's patches and the batch's.

    Nothing is optimised. `loss` is the batch's mean distance from the memory before the step, and 0 at first.
    """

    features: PatchFeatures = PatchFeatures()
    memory: int = 8192
    """How many patches each layer's bank keeps."""
    backbone_weights: str | None = None
    """A file or hf:// address of DINOv2's weights, in place of the hub's DINOv2-small."""

    def __post_init__(self) -> None:
        require_positive(self, "memory")
        require(self.memory <= LARGEST_MEMORY, f"memory must be at most {LARGEST_MEMORY}, not {self.memory}")

    def load_frozen(self) -> Params:
        return load_backbone(self._weights, self._digest)

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        sample = batch_at(data, 0, 0, 64)["image"]
        space = Space(sample.shape[1:], latent=0)
        space = space if sample.dtype == "uint8" else space.spanning(sample)
        features = jax.eval_shape(self.features, self.load_frozen(), sample[:1])
        memory = jnp.zeros((len(features), self.memory, features.shape[-1]), jnp.float16)
        if start is not None:
            model = Inspector.expect(start)
            space = dataclasses.replace(space, low=model.space.low, high=model.space.high)
            fitting = dataclasses.replace(self._blank(space), tile=model.tile)
            config.require_same(model, fitting, "the starting model does not fit the recipe and its data")
            known = model.params["memory"]["features"]
            memory = jnp.asarray(known)[:, jnp.arange(self.memory) % known.shape[1]]
        return State.create(key, {"memory": Network(nn.Module(), {"features": memory}, {})}, {"space": space})

    def step(self, state: State, batch: Batch, frozen: Params) -> tuple[State, Scalars]:
        def merge(layer: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            memory, patches = layer[0], replicas.gather(layer[1]).astype(jnp.float16)
            memory = jnp.where(memory.any(), memory, jnp.resize(patches, memory.shape))  # it starts empty
            kept = coreset(jnp.concatenate([memory, patches]), self.memory)
            return kept, Bank.of(memory).distances(patches).mean()

        network = state.networks["memory"]
        patches = self.features(frozen, state.extras["space"].scale(batch["image"]))
        memory, distances = lax.map(merge, (network.params["features"], patches))
        return state.advance(memory=network.replace(params={"features": memory})), {"loss": distances.mean()}

    def export(self, state: State, data: Any) -> Inspector:
        params = {"memory": state.networks["memory"].params}
        return dataclasses.replace(self._blank(state.extras["space"]), params=params)

    def _blank(self, space: Space) -> Inspector:
        return Inspector(
            features=self.features, space=space, backbone_weights=self._weights, backbone_digest=self._digest
        )

    @property
    def _weights(self) -> str | None:
        """In a form that holds in any working directory."""
        spec = self.backbone_weights
        return spec if not spec or "://" in str(spec) else str(Path(spec).expanduser().absolute())

    @property
    def _digest(self) -> str:
        return backbones.digest(locate(self.backbone_weights))
