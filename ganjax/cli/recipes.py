import tyro

import ganjax
from ganjax import config


def recipes(name: str | None = None, /) -> None:
    """Lists the recipes, or prints the settings of one.

    Args:
        name: A recipe.
    """
    from ganjax import catalog

    if name is None:
        for recipe in catalog.recipes().values():
            print(f"{recipe.name:17}{recipe.summary}")
        return
    for key, setting in config.settings(ganjax.recipe(name)).items():
        if not setting.is_group and not callable(setting.value):
            values = setting.value if isinstance(setting.value, tuple) else [setting.value]
            print(f"--{key.replace('_', '-')}", *values)


def main(args: list[str]) -> None:
    tyro.cli(recipes, args=args, prog="ganjax recipes")
