"""The recipe of a stored run, rebuilt from its record."""

import dataclasses
import logging
from collections.abc import Iterable
from pathlib import Path

from ganjax import config
from ganjax.io import files
from ganjax.losses import adversarial, pixel
from ganjax.training import schedules
from ganjax.training.recipe import Recipe
from ganjax.training.run_folder import INIT, Record
from ganjax.types import UserError, listing, require

log = logging.getLogger(__name__)


def recipe_of(record: Record, folder: Path, built_in: Recipe, relatives: Iterable[Recipe]) -> Recipe:
    """The built-in recipe that a run was made from, with that run's settings.

    Args:
        record: The run's.
        folder: The run's, for its copy of the starting model.
        built_in: The recipe that the record names.
        relatives: Recipes whose networks and other parts the run may have used too.
    """
    heading = "these settings are code, so only the run's own script can repeat it"
    require(not record.code, listing(heading, record.code))
    trees = (built_in, *relatives)
    choices = [setting.choices for tree in trees for setting in config.settings(tree).values()]
    modules = [x for module in (schedules, adversarial, pixel) for x in vars(module).values()]
    known = [
        part for part in config.parts((*trees, *choices, *modules)) if part.__module__.startswith("ganjax.")
    ]
    try:
        built_in = built_in.as_begun(record.settings)
        settings = record.migrated(built_in).settings
        recipe = config.unflatten(built_in, settings, known)
    except (AttributeError, KeyError, TypeError) as error:
        raise UserError(f"a setting has a value of the wrong type ({error})") from error
    config.require_same(settings, recipe, "it cannot be rebuilt as it was")
    if (first := sum(record.horizons.values())) != record.steps:
        log.warning("%s was lengthened from %d steps; a repeat spreads its schedules over all", folder, first)
    copied = recipe.init and files.stored(folder / INIT).exists()
    return dataclasses.replace(recipe, init=files.shown(folder / INIT)) if copied else recipe
