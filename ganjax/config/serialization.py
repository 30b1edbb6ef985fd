"""Trees as JSON, and back."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ganjax.config.nodes import fields_of, is_node
from ganjax.types import require


def class_name(thing: Any) -> str:
    """How a class or function is recorded. ganjax's own go by bare name, so their files are free to move."""
    module = thing.__module__
    return thing.__qualname__ if module.split(".")[0] == "ganjax" else f"{module}.{thing.__qualname__}"


def describe(value: Any) -> Any:
    """`value` as plain JSON data."""
    if is_node(value):
        return {"class": class_name(type(value))} | {k: describe(v) for k, v in fields_of(value).items()}
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {"mapping": describe(list(value.items()))}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, functools.partial):
        keywords = {k: describe(v) for k, v in value.keywords.items()}
        return describe(value.func) | {"args": describe(value.args), "keywords": keywords}
    return {"function": class_name(value if hasattr(value, "__qualname__") else type(value))}


def rebuild(description: Any, known: Iterable[Any]) -> Any:
    """The inverse of `describe`. It uses only the `known` classes and functions, and never imports."""
    by_name = {class_name(thing): thing for thing in known}

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(build, value))
        if not isinstance(value, dict):
            return value
        if "mapping" in value and "class" not in value:
            return dict(build(value["mapping"]))
        name = value.get("class") or value["function"]
        require(name in by_name, f"it uses {name}; pass that to ganjax.load in `classes`")
        if "class" in value:
            stored = {k: build(v) for k, v in value.items() if k != "class"}
            return by_name[name](**getattr(by_name[name], "former_defaults", {}) | stored)
        if "args" in value:
            keywords = {k: build(v) for k, v in value["keywords"].items()}
            return functools.partial(by_name[name], *build(value["args"]), **keywords)
        return by_name[name]

    return build(description)


def parts(value: Any) -> Iterator[Any]:
    """The classes and functions that `value` is made of."""
    if is_node(value):
        yield type(value)
        yield from parts(tuple(fields_of(value).values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from parts(item)
    elif isinstance(value, Mapping):
        yield from parts(tuple(value.values()))
    elif isinstance(value, functools.partial):
        yield from parts((value.func, *value.args, *value.keywords.values()))
    elif hasattr(value, "__qualname__"):
        yield value
