"""A recipe's settings, from the words of a command line."""

import dataclasses
import typing
from typing import TYPE_CHECKING, Any

import tyro

import ganjax
from ganjax import config
from ganjax.types import UserError, require

if TYPE_CHECKING:
    from ganjax.training import Recipe


def recipe_from(name: str, words: list[str]) -> "Recipe":
    """The built-in recipe, changed by `--setting value` pairs."""
    return config.override(ganjax.recipe(name), _by_flag(words), _parse)


def _by_flag(words: list[str]) -> dict[str, list[str]]:
    """The words that follow each --flag."""
    require(not words or words[0].startswith("--"), f"expected a --setting, not {words[:1]}")
    found: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            flag, *values = word[2:].split("=", 1)
            found[flag.replace("-", "_")] = values
        else:
            values.append(word)
    return found


def _parse(name: str, hint: Any, words: list[str]) -> Any:
    if words == ["None"] and type(None) in typing.get_args(hint):
        return None
    if not words and ... in typing.get_args(hint):  # a tuple of any length
        return ()
    if hint in (bool, bool | None):
        words = [word.capitalize() for word in words] or ["True"]
    try:
        require(words, "no value")
        holder = dataclasses.make_dataclass("Setting", [("value", hint)])
        args = [f"--value={words[0]}", *words[1:]]  # so that a value may start with a minus
        return tyro.cli(holder, args=args, console_outputs=False, add_help=False).value
    except (SystemExit, Exception) as error:  # tyro exits on a bad value, and raises on a bad type
        expected = (
            getattr(hint, "__name__", hint) if isinstance(hint, type) else str(hint).replace("typing.", "")
        )
        raise UserError(f"--{name.replace('_', '-')} takes {expected}, not {' '.join(words)!r}") from error
