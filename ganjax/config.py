"""Trees of frozen dataclasses (recipes, methods, networks) as JSON and as flat, named settings."""

import dataclasses
import difflib
import functools
import itertools
import os
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ganjax.types import UserError, listing, require

T = TypeVar("T")
Route = tuple[str | int, ...]


def free(default: Any) -> Any:
    """A field that has no bearing on what is learnt, and so may differ when a run resumes or models blend."""
    return dataclasses.field(default=default, metadata={"free": True})


def class_name(thing: Any) -> str:
    """How a class or function is recorded. ganjax's own go by bare name, so their files are free to move."""
    module = thing.__module__
    return thing.__qualname__ if module.split(".")[0] == "ganjax" else f"{module}.{thing.__qualname__}"


def describe(value: Any) -> Any:
    """`value` as plain JSON data."""
    if _is_node(value):
        return {"class": class_name(type(value))} | {k: describe(v) for k, v in _fields(value).items()}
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
            return by_name[name](**{k: build(v) for k, v in value.items() if k != "class"})
        if "args" in value:
            keywords = {k: build(v) for k, v in value["keywords"].items()}
            return functools.partial(by_name[name], *build(value["args"]), **keywords)
        return by_name[name]

    return build(description)


def parts(value: Any) -> Iterator[Any]:
    """The classes and functions that `value` is made of."""
    if _is_node(value):
        yield type(value)
        yield from parts(tuple(_fields(value).values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from parts(item)
    elif isinstance(value, functools.partial):
        yield from parts((value.func, *value.args, *value.keywords.values()))
    elif hasattr(value, "__qualname__"):
        yield value


@dataclasses.dataclass(frozen=True)
class Setting:
    value: Any
    type: Any
    route: Route
    """The field names and tuple indices that lead to it."""
    free: bool

    @property
    def is_group(self) -> bool:
        return _is_node(self.value)


def settings(root: Any) -> dict[str, Setting]:
    """Every field of the tree, by dotted name.

    The members of a tuple of named dataclasses (a recipe's stages) go by their own names, and a field
    marked `metadata={"inline": True}` adds nothing to the names below it.
    """

    def walk(node: Any, prefix: str, route: Route, free: bool) -> Iterator[tuple[str, Setting]]:
        hints, marks = _hints(type(node)), {field.name: field.metadata for field in dataclasses.fields(node)}
        for name, value in _fields(node).items():
            here, free_here = (*route, name), free or "free" in marks[name]
            if (
                isinstance(value, tuple)
                and value
                and all(_is_node(v) and "name" in _fields(v) for v in value)
            ):
                for i, member in enumerate(value):
                    yield from walk(member, f"{prefix}{member.name}.", (*here, i), free_here)
            elif name != "name":
                yield prefix + name, Setting(value, hints[name], here, free_here)
                if _is_node(value):
                    yield from walk(
                        value, prefix if "inline" in marks[name] else f"{prefix}{name}.", here, free_here
                    )

    return dict(walk(root, "", (), False))


def flat(root: Any) -> dict[str, Any]:
    """Each setting's JSON value; for a group, its class."""
    found = settings(root).items()
    return {name: class_name(type(s.value)) if s.is_group else describe(s.value) for name, s in found}


def differences(old: Any, new: Any) -> list[str]:
    """A line for each setting that is not `free` in which two trees differ. `old` may be in `flat` form."""
    if not isinstance(old, dict) and type(old) is not type(new):
        return [f"{class_name(type(old))} -> {class_name(type(new))}"]
    a, b = old if isinstance(old, dict) else flat(old), flat(new)
    exempt = {name for name, setting in settings(new).items() if setting.free}
    names = [name for name in a | b if a.get(name) != b.get(name) and name not in exempt]
    return [f"{name}: {a.get(name)!r} -> {b.get(name)!r}" for name in names]


def require_same(old: Any, new: Any, heading: str) -> None:
    """Raises `UserError` with the trees' differences, if they have any."""
    changes = differences(old, new)
    require(not changes, listing(heading, changes))


def override(root: T, changes: Mapping[str, Any], convert: Callable[[str, Any, Any], Any] | None = None) -> T:
    """`root` with some settings replaced, each value passing through `convert(name, type, value)`.

    A name may leave out any part but its last, if what remains means one setting, or the same setting in
    several stages: `scale` is `psnr.generator.scale`, and `learning_rate` sets every stage's.
    """
    pending: dict[Route, Any] = {}  # applied together, since a check may involve several
    for key, value in changes.items():
        known = settings(root)
        for name in _resolve(key, list(known)):
            pending[known[name].route] = convert(name, known[name].type, value) if convert else value
            if _is_node(value) or known[name].is_group:  # the settings below it are others now
                root, pending = _replace(root, pending), {}
    return _replace(root, pending)


def _resolve(key: str, names: list[str]) -> list[str]:
    if key in names:
        return [key]

    def abbreviates(name: str) -> bool:
        remaining = iter(name.split("."))
        return name.endswith("." + key.split(".")[-1]) and all(part in remaining for part in key.split("."))

    def settings_among(matches: list[str]) -> int:
        return len({name.partition(".")[2] for name in matches})

    endings = [name for name in names if name.endswith(f".{key}")]
    matches = endings if settings_among(endings) == 1 else list(filter(abbreviates, names))
    if not matches:
        close = difflib.get_close_matches(key, {*names, *(name.split(".")[-1] for name in names)}, n=3)
        raise UserError(
            f"there is no setting {key}" + (f"; did you mean {' or '.join(close)}?" if close else "")
        )
    require(settings_among(matches) == 1, listing(f"{key} could mean any of", matches))
    return matches


def _replace(node: Any, changes: Mapping[Route, Any]) -> Any:
    if () in changes:
        return tuple(changes[()]) if isinstance(changes[()], list) else changes[()]

    def child(step: Any, old: Any) -> Any:
        below = {route[1:]: value for route, value in changes.items() if route[0] == step}
        return _replace(old, below) if below else old

    if isinstance(node, tuple):
        return tuple(itertools.starmap(child, enumerate(node)))
    names = {str(route[0]) for route in changes}
    return dataclasses.replace(node, **{name: child(name, getattr(node, name)) for name in names})


def _is_node(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _fields(node: Any) -> dict[str, Any]:
    """A dataclass's fields, less those marked `metadata={"setting": False}` and the two that Flax adds."""
    added = ("parent", "name") if hasattr(node, "is_initializing") else ()
    fields = [f for f in dataclasses.fields(node) if f.name not in added and f.metadata.get("setting", True)]
    return {field.name: getattr(node, field.name) for field in fields}


def _hints(cls: type) -> dict[str, Any]:
    hints = {field.name: field.type for field in dataclasses.fields(cls)}
    postponed = any(isinstance(hint, str) for name, hint in hints.items() if name != "parent")
    return typing.get_type_hints(cls) if postponed else hints
