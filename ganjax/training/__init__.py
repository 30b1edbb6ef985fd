"""The functional core: state, methods, recipes, and the one loop that trains them all."""

from ganjax.losses.terms import Loss, Term
from ganjax.training.early_stopping import EarlyStopping
from ganjax.training.gradient_method import GradientMethod
from ganjax.training.gradients import accumulate
from ganjax.training.optimizers import Adam, Optax, Optimizer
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
    "GradientMethod",
    "Halving",
    "LinearWarmup",
    "Loss",
    "Method",
    "Network",
    "OneCycle",
    "Optax",
    "Optimizer",
    "Recipe",
    "RunSettings",
    "Schedule",
    "SigmoidWarmup",
    "Splits",
    "Stage",
    "State",
    "Task",
    "Term",
    "accumulate",
]
