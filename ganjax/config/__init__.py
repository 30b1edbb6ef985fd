"""Trees of frozen dataclasses (recipes, methods, networks) as JSON and as flat, named settings."""

from ganjax.config.naming import (
    Setting,
    differences,
    flat,
    former_defaults,
    former_names,
    require_same,
    settings,
)
from ganjax.config.nodes import Members, choice, fields_of, free
from ganjax.config.overriding import override, unflatten
from ganjax.config.serialization import class_name, describe, parts, rebuild

__all__ = [
    "Members",
    "Setting",
    "choice",
    "class_name",
    "describe",
    "differences",
    "fields_of",
    "flat",
    "former_defaults",
    "former_names",
    "free",
    "override",
    "parts",
    "rebuild",
    "require_same",
    "settings",
    "unflatten",
]
