"""A trained model, and its file."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np

from ganjax import config
from ganjax.io import tensors
from ganjax.types import Params, PathLike, require
from ganjax.weights.surgery import average, interpolate
from ganjax.weights.trees import check_match, flatten, unflatten

FORMAT_VERSION = 1
METADATA_KEY = "ganjax"
_TREES = ("params", "variables", "extras")


def _tree() -> Any:
    return dataclasses.field(default_factory=dict, repr=False, metadata={"setting": False})


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """All that inference needs. Each system has a subclass, whose own fields are its configuration."""

    kind: ClassVar[str] = "model"
    params: Params = _tree()
    """Each network's parameters, by the network's name."""
    variables: Params = _tree()
    """Each network's other collections, such as batch statistics."""
    extras: Params = _tree()
    """Arrays that hold only for these very parameters."""
    splits: tuple[str, ...] = dataclasses.field(default=(), repr=False, metadata={"setting": False})
    """Which examples it was trained on and which were held out, as `ganjax.data.parts` records them."""

    @classmethod
    def expect(cls, model: Any) -> Self:
        """The model, if it is of this class. Otherwise raises `UserError`."""
        given = model.kind if isinstance(model, Model) else f"{type(model).__name__}; see ganjax.load"
        require(isinstance(model, cls), f"this needs a model of the kind {cls.kind}, not {given}")
        return model

    @property
    def collections(self) -> Params:
        """For each network, what Flax's `apply` takes."""
        return {name: {"params": tree, **self.variables.get(name, {})} for name, tree in self.params.items()}

    @functools.cached_property
    def on_device(self) -> Params:
        """The same, copied to the device once."""
        with jax.ensure_compile_time_eval():  # the first call may be under a caller's `jit`
            return jax.device_put(self.collections)

    @property
    def arrays(self) -> Params:
        """The parameters, variables and extras, under those names."""
        return {name: getattr(self, name) for name in _TREES}

    def replace(self, **changes: Any) -> Self:
        """A copy with other fields. New parameters drop the extras, and on their own must fit the old."""
        if "params" in changes:
            if set(changes) <= set(_TREES):
                check_match(self.params, changes["params"], "the parameters do not fit the model")
            changes.setdefault("extras", {})
        return dataclasses.replace(self, **changes)

    def interpolate(self, other: "Model", alpha: float | Mapping[str, float]) -> Self:
        """`(1 - alpha) * self + alpha * other`, for models of one configuration."""
        a, b = self._weights_with([other])
        return self.replace(**interpolate(a, b, alpha))

    def average(self, others: Sequence["Model"]) -> Self:
        """The mean of this model and others of the same configuration."""
        return self.replace(**average(self._weights_with(others)))

    def _weights_with(self, others: Sequence["Model"]) -> list[Params]:
        for other in others:
            config.require_same(self, other, "the models differ in configuration")
        return [{"params": model.params, "variables": model.variables} for model in (self, *others)]

    def check(self) -> None:
        """Raises `UserError` if the weights do not fit the configuration. Subclasses say how."""

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file, with the configuration and format version in its metadata."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind, "config": config.describe(self)}
        tensors.write(
            path, flatten(self.arrays), {METADATA_KEY: json.dumps(header | {"splits": self.splits})}
        )


def restore(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str], known: Iterable[Any]) -> Model:
    """The model that `Model.save` wrote, built from the `known` classes alone."""
    header = json.loads(metadata[METADATA_KEY])
    version = header["format_version"]
    require(version == FORMAT_VERSION, f"it has format version {version!r}; upgrade ganjax to open it")
    splits = tuple(header.get("splits", ()))
    model = dataclasses.replace(config.rebuild(header["config"], known), splits=splits, **unflatten(arrays))
    model.check()
    return model


def kind_in(metadata: Mapping[str, str]) -> str:
    """The kind of model that `Model.save` recorded in a file's metadata."""
    return json.loads(metadata[METADATA_KEY])["kind"]


def stored_kind(path: Path) -> str | None:
    """The kind of model in a file that `Model.save` wrote, and None for any other file."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return kind_in(tensors.read(path)[1])
    return None
