"""What to train: methods, arranged in stages, on a task's data."""

import dataclasses
import itertools
import math
import re
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from ganjax import config
from ganjax.data.source import Source
from ganjax.nn.compute import Precision
from ganjax.training.gradient_method import wrap_optimizers
from ganjax.training.state import State
from ganjax.types import Batch, PyTree, Scalars, naming, require, require_choice, require_positive
from ganjax.weights import Model


class Method(Protocol):
    """A way to train: a frozen dataclass of hyper-parameters, networks and optimizers.

    A method that splits its batch says so in a field `micro_batches`.
    """

    def init(self, key: jax.Array, data: Source, start: Model | None) -> State:
        """The first state, from `start`'s weights if given. Raises `UserError` if either does not fit."""

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        """One pure update. Among the scalars is `loss`."""

    def export(self, state: State, data: Source) -> Model:
        """What inference needs."""


@runtime_checkable
class UsesFrozen(Protocol):
    """A method may also have this."""

    def load_frozen(self) -> PyTree:
        """Untrained weights, such as a perceptual network's, which reach `step` as `frozen`."""


@dataclasses.dataclass(frozen=True)
class Splits:
    """The data of a run, as its task has opened it."""

    train: Source
    fingerprint: str
    """Changes when the content does, so that a run can follow moved data and refuse other data."""
    held_out: Any = None
    """What the task scores and pictures a model on, or None if there is nothing to spare."""
    record: tuple[str, ...] = ()
    """Which examples are trained on and which are held out. Models keep it, as their `splits`."""


class Task(Protocol):
    """A system's view of data: how to read it, and how to judge a model on it."""

    def open(self, data: str, validation: str | None) -> Splits:
        """Reads and checks the data. Without `validation`, it holds some out."""

    def score(self, model: Any, held_out: Any) -> dict[str, Any]:
        """Named figures; those that are single numbers are logged."""

    def pictures(self, model: Any, data: Splits) -> dict[str, np.ndarray]:
        """Named uint8 RGB pictures of the model at work."""


@runtime_checkable
class Calibrates(Protocol):
    """A task may also have this."""

    def calibrate(self, model: Any, data: Splits) -> Model:
        """The exported model with whatever it takes from held-out data, such as a threshold."""


@runtime_checkable
class Mixes(Protocol):
    """A task may also have this. Without it, each data set of a mixture is opened as the main one is."""

    def open_more(self, data: str, main: Splits) -> Splits:
        """More data to train on, in the form of the main data."""


@runtime_checkable
class FollowsStages(Protocol):
    """A task may also have this. A model given as `init` is then scored and pictured at step 0."""

    def for_stage(self, data: Splits, stage: "Stage", start: Model | None) -> Splits:
        """The data as this stage's models are to be judged on it, beside the model that it starts from."""


@dataclasses.dataclass(frozen=True)
class Stage:
    """A method, and how long it trains. It starts from the model of the stage before.

    Its name is that of its folder within the run's, and the first part of its settings' names.
    """

    name: str
    method: Method = dataclasses.field(metadata={"inline": True})
    steps: int
    """0 skips the stage."""
    best: str | None = None
    """The score whose highest value picks the stage's model ("-name" for lowest). None picks the last."""
    patience: int | None = None
    """Ends the stage early, after so many evaluations without a better `best`."""
    patience_after: int | None = None
    """The steps of a warm-up, whose scores neither pick the model nor use up patience."""
    freeze: tuple[str, ...] | None = None
    """Patterns for the parameters that stay as they start, such as `generator/first` or `bias`."""

    def __post_init__(self) -> None:
        if isinstance(self.freeze, str):
            object.__setattr__(self, "freeze", (self.freeze,))
        if dataclasses.is_dataclass(self.method):
            wrap_optimizers(self.method)
        require_positive(self, "patience")
        require(self.best or not self.patience, f"{self.name}.patience needs a score to go by, in `best`")
        require(re.fullmatch(r"\w+", self.name), f"a stage's name must be one word, not {self.name!r}")
        require(self.steps >= 0, f"{self.name}.steps must not be negative")

    def init(self, key: jax.Array, data: Source, start: Model | None) -> State:
        """The method's first state, with this stage's parameters frozen."""
        state = self.method.init(key, data, start)
        with naming(f"{self.name}.freeze"):
            return state.freeze(*self.freeze) if self.freeze else state


@dataclasses.dataclass(frozen=True)
class RunSettings:
    """Settings that may change when a run is resumed."""

    log_every: int = 100
    eval_every: int = 5000
    """Steps between scores and pictures. Each also saves a checkpoint."""
    save_every_seconds: float = 240.0
    keep_every: int | None = None
    """Keeps the checkpoint of every Nth step for good."""
    precision: Precision = "auto"
    """"auto" is bfloat16 with 8-bit data on accelerators that have it, and float32 otherwise."""
    shard: bool = False
    """Splits parameters and optimizer state over all devices, for a model too large for one."""

    def __post_init__(self) -> None:
        require_positive(self, "log_every", "eval_every", "save_every_seconds", "keep_every")
        require_choice(self, "precision")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides a run: the data, how a task reads it, and the stages that train on it in turn.

    `ganjax.recipe` gives a built-in one with some settings changed, and `ganjax.fit` trains one.
    """

    name: str
    task: Task
    stages: tuple[Stage, ...]
    data: str | None = config.free(None)
    validation: str | None = config.free(None)
    mix: tuple[str, ...] | None = config.free(None)
    """More data to train on, beside `data`. Validation does not use it."""
    mix_shares: tuple[float, ...] | None = None
    """For each of `mix`, the probability that an example comes from it."""
    init: str | None = None
    """A model for the first stage to start from."""
    steps: int | None = config.free(None)
    """The whole run's length, shared among the stages in their proportions. None for the stages' own."""
    epochs: float | None = config.free(None)
    """The same, in passes over the data."""
    batch_size: int = 16
    seed: int = 0
    run: RunSettings = config.free(RunSettings())
    summary: str = dataclasses.field(default="", metadata={"setting": False})

    def __post_init__(self) -> None:
        require_positive(self, "steps", "epochs", "batch_size")
        require(self.steps is None or self.epochs is None, "give steps or epochs, not both")
        require(0 <= self.seed < 2**32, f"seed must be from 0 to {2**32 - 1}, not {self.seed}")
        require(len({stage.name for stage in self.stages}) == len(self.stages), "two stages share a name")

    def lengths(self, examples: int) -> dict[str, int]:
        """Steps for each stage that is not skipped, on data with so many examples."""
        stages = [stage for stage in self.stages if stage.steps]
        require(stages, "every stage has 0 steps")
        nominal = sum(stage.steps for stage in stages)
        total = math.ceil(self.epochs * examples / self.batch_size) if self.epochs else self.steps or nominal
        require(total >= len(stages), f"{len(stages)} stages need at least {len(stages)} steps")
        ends = [0]
        for i, steps in enumerate(itertools.accumulate(stage.steps for stage in stages), 1):
            ends.append(
                min(max(round(total * steps / nominal), ends[-1] + 1), int(total) - (len(stages) - i))
            )
        return {stage.name: b - a for stage, (a, b) in zip(stages, itertools.pairwise(ends), strict=True)}
