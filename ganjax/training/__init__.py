"""The functional core: state, methods, recipes, and the one loop that trains them all."""

from ganjax.training.early_stopping import EarlyStopping
from ganjax.training.gradients import accumulate
from ganjax.training.optimizers import Adam
from ganjax.training.recipe import Method, Recipe, RunSettings, Splits, Stage, Task
from ganjax.training.schedules import (
    Constant,
    Cosine,
    Halving,
    LinearWarmup,
    OneCycle,
    Schedule,
    SigmoidWarmup,
)
from ganjax.training.state import Network, State

__all__ = [
    "Adam",
    "Constant",
    "Cosine",
    "EarlyStopping",
    "Halving",
    "LinearWarmup",
    "Method",
    "Network",
    "OneCycle",
    "Recipe",
    "RunSettings",
    "Schedule",
    "SigmoidWarmup",
    "Splits",
    "Stage",
    "State",
    "Task",
    "accumulate",
]
