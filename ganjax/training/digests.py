"""Digests of the code among a recipe's settings, so that an edited function counts as a changed setting."""

import dataclasses
import dis
import enum
import functools
import hashlib
import os
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from ganjax import config

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum, np.dtype, os.PathLike)


def of_settings(root: Any) -> dict[str, str]:
    """A digest for each setting whose name and JSON value do not tell all that it does.

    It covers the bytecode of the user's functions and classes, and the values that these reach by closures,
    defaults and globals. An installed package's function counts by its name and its closure, which is where
    optax keeps its arguments. Bytecode differs between versions of Python, so such a digest names its own.
    """
    found = {}
    for name, setting in config.settings(root).items():
        value = type(setting.value) if setting.is_group else setting.value
        if not setting.free and not _named_in_full(value):
            reader = _Reader()
            digest = reader.digest(value)
            found[name] = f"{digest} {sys.implementation.cache_tag}" if reader.saw_bytecode else digest
    return found


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The settings whose digests differ. Those of bytecode from two versions of Python cannot be compared."""
    return [
        name for name in old if name in new and old[name] != new[name] and _comparable(old[name], new[name])
    ]


def _comparable(a: str, b: str) -> bool:
    return len({*a.split()[1:], *b.split()[1:]}) < 2


def _named_in_full(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_named_in_full, value))
    if isinstance(value, type | types.FunctionType):
        return _is_installed(value) and "<locals>" not in value.__qualname__
    return isinstance(value, (*_PLAIN, np.generic))


def _is_installed(thing: Any) -> bool:
    """Whether a function, class or module comes with Python, ganjax or another installed package."""
    if isinstance(thing, types.FunctionType):  # `functools.wraps` copies the module's name, but not this
        module, file = thing.__globals__.get("__name__", ""), thing.__code__.co_filename
    else:
        module = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
        file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    in_packages = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return package == "ganjax" or package in sys.stdlib_module_names or bool(in_packages)


class _Reader:
    def __init__(self) -> None:
        self.saw_bytecode = False
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"  # holding the value keeps its id its own
            parts = [self.digest(part) for part in self._parts(value)]
            text = repr(sorted(parts) if isinstance(value, set | frozenset) else parts)
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()[:16]
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            array = np.asarray(jax.random.key_data(cast(jax.Array, value)) if is_key else value)
            yield from (array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest())
        elif isinstance(value, tuple | list | set | frozenset | Mapping):
            yield from value.items() if isinstance(value, Mapping) else value
        elif isinstance(value, types.FunctionType):
            yield from self._function(value)
        elif isinstance(value, types.CodeType):
            self.saw_bytecode = True
            yield from ((step.opname, step.argval) for step in dis.get_instructions(value))
        elif isinstance(value, type):
            yield from _class(value)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, types.ModuleType | types.BuiltinFunctionType | np.ufunc):
            yield value.__name__
        elif dataclasses.is_dataclass(value):
            yield from (type(value), config.fields_of(value))
        elif not _is_installed(type(value)):
            yield from (type(value), getattr(value, "__dict__", None))
        else:  # such as what `jax.jit` returns
            yield getattr(value, "__wrapped__", type(value))

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        if _is_installed(function):
            yield function.__qualname__
            if hasattr(function, "__wrapped__"):
                yield function.__wrapped__
            elif "<locals>" in function.__qualname__:
                yield cells
            return
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, cells)
        for name in _names(function.__code__, "LOAD_GLOBAL"):
            yield (found := function.__globals__.get(name))
            if isinstance(found, types.ModuleType) and not _is_installed(found):
                yield [vars(found).get(key) for key in _names(function.__code__, "LOAD_ATTR", "LOAD_METHOD")]


def _class(cls: type) -> Iterator[Any]:
    yield cls.__qualname__
    if not _is_installed(cls):
        yield cls.__bases__
        special = ("__call__", "__post_init__", *(() if dataclasses.is_dataclass(cls) else ["__init__"]))
        yield {k: v for k, v in vars(cls).items() if not k.startswith(("__", "_abc")) or k in special}


def _names(code: types.CodeType, *operations: str) -> Iterator[str]:
    """What these operations name, in the code and in the functions that it defines."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _names(step.argval, *operations)
        elif step.opname in operations:
            yield step.argval
