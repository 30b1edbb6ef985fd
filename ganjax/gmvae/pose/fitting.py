"""Training on recordings that are already cleaned."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ganjax import config
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import recipes, task
from ganjax.gmvae.pose.preparation import CLASSES, Settings
from ganjax.gmvae.pose.study import Study
from ganjax.gmvae.sources import Examples
from ganjax.gmvae.tasks import Judging
from ganjax.io import files, tensors
from ganjax.training import Recipe, Splits, stages
from ganjax.types import require
from ganjax.weights.model import restore

FEWEST_STEPS, WINDOWS_A_STEP = 2000, 20
"""Unless told, training takes a step for so many windows, from the fewest up to the recipe's own length."""


@dataclasses.dataclass(frozen=True)
class _Ready(Judging):
    windows: Examples = dataclasses.field(metadata={"setting": False})

    def open(self, data: str, validation: str | None) -> Splits:
        return Splits(self.windows, "")

    def pictures(self, model: Clusterer, data: Splits) -> dict[str, np.ndarray]:
        return {}


def recipe(changes: dict[str, Any]) -> Recipe:
    """The recipe `gmvae`, with these settings."""
    changed = config.override(
        recipes.POSE, {name.replace("__", "."): value for name, value in changes.items()}
    )
    unused = [name for name in ("data", "validation", "init", "mix") if getattr(changed, name)]
    require(not unused, f"{', '.join(unused)} can be given to `ganjax train gmvae`, but not here")
    return changed


def settings(recipe: Recipe) -> Settings:
    assert isinstance(recipe.task, task.PoseTracks)
    return recipe.task.settings


def fit(recipe: Recipe, study: Study, folder: Path) -> Clusterer:
    """A model trained on all of the study, with its clusters numbered from the most used.

    Training resumes from what the run folder holds.
    """
    windows = task.windows(study)
    if recipe.steps is None and recipe.epochs is None:
        own = sum(stage.steps for stage in recipe.stages)
        recipe = dataclasses.replace(
            recipe, steps=min(max(len(windows) // WINDOWS_A_STEP, FEWEST_STEPS), own)
        )
    run = dataclasses.replace(recipe.run, eval_every=2**30)
    recipe = dataclasses.replace(recipe, task=_Ready(windows), data="tracks", run=run)
    known = (*CLASSES, *config.parts(recipe))
    model = Clusterer.expect(
        stages.run(recipe, folder, lambda path: restore(*tensors.read(files.locate(path)), known))
    )
    require(model.prior, "the stage `cluster` must have some steps")
    order = np.argsort(-model.params["prior"]["logits"], kind="stable")
    return model.replace(
        params=model.params | {"prior": jax.tree.map(lambda x: x[order], model.params["prior"])}
    )
