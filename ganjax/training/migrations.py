"""The settings of a run that an earlier release stored, as today's would store them."""

import dataclasses
from typing import Any

from ganjax import config
from ganjax.training.gradient_method import GradientMethod
from ganjax.training.recipe import Recipe


def as_begun(stored: dict[str, Any], recipe: Recipe) -> Recipe:
    """The recipe, without `esrgan-finetune`'s default degradation if the stored run has none."""
    defaults = [name for name, s in config.settings(recipe).items() if getattr(s.value, "if_unpaired", False)]
    return config.override(recipe, {name: None for name in defaults if stored.get(name) is None})


def from_version_1(stored: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Version 1 had a field for each weight of a loss, and none for the terms that were always on."""
    former = config.former_names(recipe)
    settings: dict[str, Any] = {}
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
