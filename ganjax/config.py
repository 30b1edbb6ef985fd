"""Trees of frozen dataclasses (recipes, methods, networks) as JSON and as flat, named settings."""

import dataclasses
import difflib
import functools
import itertools
import os
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

from ganjax.types import UserError, listing, require

T = TypeVar("T")
Route = tuple[str | int, ...]


def free(default: Any) -> Any:
    """A field that has no bearing on what is learnt, and so may differ when a run resumes or models blend."""
    return dataclasses.field(default=default, metadata={"free": True})


def choice(default: Any, options: Mapping[str, Any], *, inherited: bool = False) -> Any:
    """A field whose value may also be given by name, as in `--generator rrdb --generator.width 32`.

    Args:
        default: The field's default.
        options: A value for each name, or a class to call without arguments. For a field that holds
            `Members`, these are the members that can be added by name, as in `--loss.perceptual 1`.
        inherited: Whether None means "as in the stage before". A name for several stages leaves it so.

    >>> @dataclasses.dataclass(frozen=True)
    ... class Blur:
    ...     sigma: float = 1.0
    >>> @dataclasses.dataclass(frozen=True)
    ... class Data:
    ...     damage: Blur | None = choice(None, {"clean": None, "blur": Blur})
    >>> override(Data(), {"sigma": 2.0, "damage": "blur"})
    Data(damage=Blur(sigma=2.0))
    """
    return dataclasses.field(default=default, metadata={"choices": options, "inherited": inherited})


class Members(Mapping[str, T]):
    """An immutable mapping whose entries are settings, each under its key. `override` can add to it."""

    def __init__(self, members: Mapping[str, Any] | None = None) -> None:
        self._members = dict(members or {})

    def __getitem__(self, key: str) -> T:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._members})"

    def __or__(self, changes: Mapping[str, Any]) -> Self:
        return type(self)({**self, **changes})


def class_name(thing: Any) -> str:
    """How a class or function is recorded. ganjax's own go by bare name, so their files are free to move."""
    module = thing.__module__
    return thing.__qualname__ if module.split(".")[0] == "ganjax" else f"{module}.{thing.__qualname__}"


def describe(value: Any) -> Any:
    """`value` as plain JSON data."""
    if _is_node(value):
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
        return _is_node(self.value) or isinstance(self.value, Members)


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
                and all(_is_node(v) and "name" in fields_of(v) for v in value)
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
        if _is_node(value):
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


def flat(root: Any) -> dict[str, Any]:
    """Each setting's JSON value; for a group, its class."""
    found = {name: s for name, s in settings(root).items() if not isinstance(s.value, Members)}
    return {name: class_name(type(s.value)) if s.is_group else describe(s.value) for name, s in found.items()}


def unflatten(root: T, values: Mapping[str, Any], known: Iterable[Any]) -> T:
    """The inverse of `flat`, as changes to a tree with the same stages. It builds only what is `known`."""
    by_name, pending = {class_name(thing): thing for thing in known}, {}
    for setting in settings(root).values():
        if isinstance(setting.value, Members):
            root = _replace(root, {setting.route: type(setting.value)()})
    for name, value in values.items():
        found, (owner, _, key) = settings(root), name.rpartition(".")
        if name not in found and owner in found and isinstance(found[owner].value, Members):
            found[name] = Setting(None, Any, (*found[owner].route, key), is_member=True)
        require(name in found, f"there is no setting {name}")
        setting = found[name]
        if setting.is_group and value == class_name(type(setting.value)):
            continue
        if isinstance(value, str) and not _takes_text(setting.type):
            value = {"class": value}
        for part in [value.get("class") or value.get("function")] if isinstance(value, dict) else ():
            require(part in (None, *by_name), f"{name} is {part}, which only the run's own script can give")
        value = rebuild(value, by_name.values())
        if setting.is_group or setting.is_member or _is_node(value):
            root = _replace(root, {setting.route: value})
        else:
            pending[setting.route] = value
    return _replace(root, pending)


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


def override(root: T, changes: Mapping[str, Any], parse: Callable[[str, Any, Any], Any] | None = None) -> T:
    """A copy of a tree with some settings replaced.

    Args:
        root: A frozen dataclass.
        changes: Values by name, in any order. A name may leave out any part but its last, if what remains
            means one setting, or the same setting in several stages: `scale` is `psnr.generator.scale`, and
            `learning_rate` sets every stage's. `loss.NAME` adds a member that `loss` lacks.
        parse: Makes each value from what was given, as `parse(name, type, given)`.
    """

    def value_for(name: str, setting: Setting, given: Any) -> Any:
        named = setting.choices and not isinstance(setting.value, Members)
        value = parse(name, str if named else setting.type, given) if parse else given
        if not (named and isinstance(value, str)):
            return value
        require(
            value in setting.choices, f"{name} must be one of {', '.join(setting.choices)}, not {value!r}"
        )
        option = setting.choices[value]
        return option() if isinstance(option, type) else option

    # What replaces a group goes first, and outermost first, since it decides which settings lie below.
    remaining = dict(changes)
    while groups := {
        key: len(setting.route)
        for key, given in remaining.items()
        for setting in _targets(root, key, given, strict=False).values()
        if setting.is_group or setting.is_member or setting.choices or _is_node(given)
    }:
        key = min(groups, key=groups.__getitem__)
        given = remaining.pop(key)
        for name, setting in _targets(root, key, given).items():
            if setting.is_member and setting.choices:
                root = _replace(root, {setting.route: setting.choices[str(setting.route[-1])]})
                setting = settings(root)[name]
            root = _replace(root, {setting.route: value_for(name, setting, given)})
    values = {  # applied together, since a check may involve several
        setting.route: value_for(name, setting, given)
        for key, given in remaining.items()
        for name, setting in _targets(root, key, given).items()
    }
    return _replace(root, values)


def _targets(root: Any, key: str, given: Any, *, strict: bool = True) -> dict[str, Setting]:
    """The settings that a key means: those of the tree, or else renamed ones, or else members to add."""
    known = settings(root)
    mappings = {name: s for name, s in known.items() if isinstance(s.value, Members)}
    present = {name: s for name, s in known.items() if name not in mappings or isinstance(given, Mapping)}
    renamed = {old: known[new] for old, new in former_names(root).items() if new in known}
    owner, _, last = key.rpartition(".")
    own = [last] if owner and (_is_node(given) or hasattr(given, "init")) else []
    absent = {
        f"{name}.{member}": Setting(None, Any, (*s.route, member), s.free, offered, is_member=True)
        for name, s in mappings.items()
        for members, offered in [(own if _matches(owner, [name]) else [], {}), (s.choices, s.choices)]
        for member in members
    }
    for candidates in (present, renamed, absent, mappings):
        if matches := _matches(key, candidates):
            if _distinct(matches) == 1:
                named = [name for name in matches if not candidates[name].is_inherited]
                return {name: candidates[name] for name in named or matches}
            require(not strict, listing(f"{key} could mean any of", matches))
            return {}
    if not strict:
        return {}
    names = [*known, *absent]
    endings = {name.split(".", n)[-1] for name in names for n in range(name.count(".") + 1)}
    close = difflib.get_close_matches(key, endings, n=3)
    raise UserError(f"there is no setting {key}" + (f"; did you mean {' or '.join(close)}?" if close else ""))


def _matches(key: str, names: Collection[str]) -> list[str]:
    def abbreviates(name: str) -> bool:
        remaining = iter(name.split("."))
        return name.endswith("." + key.split(".")[-1]) and all(part in remaining for part in key.split("."))

    if key in names:
        return [key]
    endings = [name for name in names if name.endswith(f".{key}")]
    return endings if _distinct(endings) == 1 else list(filter(abbreviates, names))


def _distinct(names: list[str]) -> int:
    """How many settings these are, if the same one in several stages counts once."""
    return len({name.partition(".")[2] for name in names})


def _replace(node: Any, changes: Mapping[Route, Any]) -> Any:
    if () in changes:
        return tuple(changes[()]) if isinstance(changes[()], list) else changes[()]

    def child(step: Any, old: Any) -> Any:
        below = {route[1:]: value for route, value in changes.items() if route[0] == step}
        return _replace(old, below) if below else old

    if isinstance(node, tuple):
        return tuple(itertools.starmap(child, enumerate(node)))
    names = {str(route[0]) for route in changes}
    if isinstance(node, Members):
        return node | {name: child(name, node.get(name)) for name in names}
    return dataclasses.replace(node, **{name: child(name, getattr(node, name)) for name in names})


def _takes_text(hint: Any) -> bool:
    return hint is str or isinstance(hint, str) or any(map(_takes_text, typing.get_args(hint)))


def _is_node(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(node: Any) -> dict[str, Any]:
    """A dataclass's fields, less those marked `metadata={"setting": False}` and the two that Flax adds."""
    added = ("parent", "name") if hasattr(node, "is_initializing") else ()
    fields = [f for f in dataclasses.fields(node) if f.name not in added and f.metadata.get("setting", True)]
    return {field.name: getattr(node, field.name) for field in fields}


@functools.cache
def _hints(cls: type) -> dict[str, Any]:
    hints = {field.name: field.type for field in dataclasses.fields(cls)}
    postponed = any(isinstance(hint, str) for name, hint in hints.items() if name != "parent")
    return typing.get_type_hints(cls) if postponed else hints
