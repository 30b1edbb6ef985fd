"""Shared aliases, and the error that users see."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias, get_args, get_type_hints

PyTree: TypeAlias = Any
Params: TypeAlias = dict[str, Any]
"""A nested dict of float32 arrays."""
Batch: TypeAlias = dict[str, Any]
"""Named arrays whose first axis counts examples."""
Scalars: TypeAlias = dict[str, Any]
PathLike: TypeAlias = str | os.PathLike[str]


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file or setting, and the cause."""


def require(condition: object, message: str) -> None:
    """Raises `UserError` unless `condition` holds."""
    if not condition:
        raise UserError(message)


def require_positive(owner: object, *fields: str) -> None:
    """Raises `UserError` unless each of `owner`'s named fields is above zero or None."""
    for field in fields:
        value = getattr(owner, field)
        require(value is None or value > 0, f"{field} must be above zero, not {value}")


def require_choice(owner: object, *fields: str) -> None:
    """Raises `UserError` unless each of `owner`'s named fields is among those of its `Literal` type."""
    for field in fields:
        value, choices = getattr(owner, field), get_args(get_type_hints(type(owner))[field])
        require(value in choices, f"{field} must be one of {', '.join(choices)}, not {value!r}")


def listing(heading: str, items: Iterable[object]) -> str:
    """A message with one indented line per item."""
    return "\n  ".join([f"{heading}:", *map(str, items)])
