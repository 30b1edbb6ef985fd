import sys

import tyro

import ganjax
from ganjax import config


def recipes(name: str | None = None, /) -> None:
    """Lists the recipes, or prints the settings of one.

    Args:
        name: The recipe whose settings to print. Without it, all recipes are listed.
    """
    from ganjax import catalog

    if name is None:
        for recipe in catalog.recipes().values():
            print(f"{recipe.name:17}{recipe.summary}")
        return
    for key, setting in config.settings(ganjax.recipe(name)).items():
        flag = f"--{key.replace('_', '-')}"
        if setting.choices:
            form = f"{flag}.NAME WEIGHT" if isinstance(setting.value, config.Members) else f"{flag} NAME"
            print(f"({form} knows {', '.join(setting.choices)})", file=sys.stderr)
        elif not (setting.is_group or callable(setting.value) or key.endswith((".function", ".inputs"))):
            print(flag, *setting.value if isinstance(setting.value, tuple) else [setting.value])


def main(args: list[str]) -> None:
    tyro.cli(recipes, args=args, prog="ganjax recipes")
