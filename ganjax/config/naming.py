"""A tree's settings by dotted name, and those in which two trees differ."""

import dataclasses
import functools
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ganjax.config.nodes import Members, fields_of, is_node
from ganjax.config.serialization import class_name, describe
from ganjax.types import listing, require

Route = tuple[str | int, ...]


@dataclasses.dataclass(frozen=True)
class Setting:
    """One entry of `settings`: a value, or a group of further settings."""

    value: Any
    type: Any
    route: Route
    """The field names, keys and tuple indices that lead to it."""
    free: bool = False
    choices: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    is_member: bool = False
    """Whether it is an entry of some `Members`."""
    is_inherited: bool = False

    @property
    def is_group(self) -> bool:
        return is_node(self.value) or isinstance(self.value, Members)


def settings(root: Any) -> dict[str, Setting]:
    """Every field of the tree, by dotted name.

    The members of a tuple of named dataclasses (a recipe's stages) go by their own names. A field marked
    `metadata={"inline": True}` adds nothing to the names below it, and one marked "principal" takes the name
    of the member that it belongs to, as a loss term's weight does.
    """

    def fields(node: Any, prefix: str, route: Route, free: bool) -> Iterator[tuple[str, Setting]]:
        kind: type = type(node)
        hints, marks = _hints(kind), {field.name: field.metadata for field in dataclasses.fields(node)}
        for name, value in fields_of(node).items():
            here, mark = (*route, name), marks[name]
            free_here = free or "free" in mark
            if "principal" in mark:
                yield prefix[:-1], Setting(value, hints[name], route, free, is_member=True)
            elif (
                isinstance(value, tuple)
                and value
                and all(is_node(v) and "name" in fields_of(v) for v in value)
            ):
                for i, member in enumerate(value):
                    yield from fields(member, f"{prefix}{member.name}.", (*here, i), free_here)
            elif name != "name":
                inherited = value is None and mark.get("inherited", False)
                setting = Setting(
                    value, hints[name], here, free_here, mark.get("choices", {}), False, inherited
                )
                yield prefix + name, setting
                yield from below(value, prefix if "inline" in mark else f"{prefix}{name}.", here, free_here)

    def below(value: Any, prefix: str, route: Route, free: bool) -> Iterator[tuple[str, Setting]]:
        if is_node(value):
            yield from fields(value, prefix, route, free)
        elif isinstance(value, Members):
            for key, member in value.items():
                yield prefix + key, Setting(member, type(member), (*route, key), free, is_member=True)
                yield from below(member, f"{prefix}{key}.", (*route, key), free)

    return dict(below(root, "", (), False))


def former_names(root: Any) -> dict[str, str]:
    """Today's full name for each setting that a release knew by another.

    A stage's method lists its own in a class attribute `former_names`.
    """
    return {
        f"{stage}.{old}": f"{stage}.{new}"
        for name, setting in settings(root).items()
        for stage in [name.rpartition(".")[0]]
        for old, new in getattr(setting.value, "former_names", {}).items()
    }


def former_defaults(root: Any) -> dict[str, Any]:
    """By full name, the value that release 0.1.0 took for each setting that is new, or has a new default.

    A class lists its own in an attribute `former_defaults`. They also fill in the fields that a file lacks.
    """
    found = settings(root)
    former = {
        (*setting.route, field): value
        for setting in found.values()
        for field, value in getattr(setting.value, "former_defaults", {}).items()
    }
    return {name: former[setting.route] for name, setting in found.items() if setting.route in former}


def flat(root: Any) -> dict[str, Any]:
    """Each setting's JSON value; for a group, its class."""
    found = {name: s for name, s in settings(root).items() if not isinstance(s.value, Members)}
    return {name: class_name(type(s.value)) if s.is_group else describe(s.value) for name, s in found.items()}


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


@functools.cache
def _hints(cls: type) -> dict[str, Any]:
    hints = {field.name: field.type for field in dataclasses.fields(cls)}
    postponed = any(isinstance(hint, str) for name, hint in hints.items() if name != "parent")
    return typing.get_type_hints(cls) if postponed else hints
