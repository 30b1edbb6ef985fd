"""The settings of a run that an earlier release stored, as today's would store them."""

import dataclasses
from typing import Any

from ganjax import config
from ganjax.training.gradient_method import GradientMethod
from ganjax.training.recipe import Recipe


def as_begun(stored: dict[str, Any], recipe: Recipe) -> Recipe:
    """The recipe, with the defaults that held when the stored run began.

    Those are `config.former_defaults`, and no degradation for `esrgan-finetune` if the run has none.
    """
    settings, former = config.settings(recipe), config.former_defaults(recipe)
    defaults = [name for name, s in settings.items() if getattr(s.value, "if_unpaired", False)]
    changes = {name: None for name in defaults if stored.get(name) is None}
    owners = {setting.route: type(setting.value) for setting in settings.values()}
    for name, value in former.items():
        *route, field = settings[name].route
        is_default = settings[name].value == getattr(owners[tuple(route)], str(field))
        # Once a run has resumed, it stores the former defaults among its own settings.
        if name not in stored or (is_default and stored[name] == config.describe(value)):
            changes[name] = value
    return config.override(recipe, changes)


def from_version_1(stored: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Version 1 had a field for each weight of a loss, and none for the terms that were always on."""
    former = config.former_names(recipe)
    settings = config.former_defaults(recipe)
    for stage in recipe.stages:
        if isinstance(stage.method, GradientMethod):
            default = next(f.default for f in dataclasses.fields(stage.method) if f.name == "loss")
            settings |= {f"{stage.name}.loss.{name}": value for name, value in config.flat(default).items()}
    for name, value in stored.items():
        group, _, field = name.rpartition(".")
        if name in former:
            settings[former[name]] = value
        elif former.get(group, "").endswith(".function"):
            settings[former[group].removesuffix("function") + field] = value
        elif (field, value) != ("loss", "Weights"):
            settings[name] = value
    return settings
