"""Leaves by path. A path joins keys with slashes, as in `generator/first/kernel`."""

import fnmatch
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from ganjax.types import Params, PyTree, listing, require


def _path(keys: Any) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator="/")


def flatten(tree: PyTree) -> dict[str, Any]:
    """The leaves of any pytree, by path.

    >>> flatten({"a": {"b": 1}, "c": [2, 3]})
    {'a/b': 1, 'c/0': 2, 'c/1': 3}
    """
    leaves = jax.tree.leaves_with_path(tree)
    flat = {_path(keys): leaf for keys, leaf in leaves}
    require(len(flat) == len(leaves), "two leaves share a path, because a key contains a slash")
    return flat


def unflatten(leaves: Mapping[str, Any]) -> Params:
    """Nested dicts from leaves by path.

    >>> unflatten({"a/b": 1, "c": 2})
    {'a': {'b': 1}, 'c': 2}
    """
    return traverse_util.unflatten_dict(dict(leaves), sep="/")


def map_paths(function: Callable[[str, Any], Any], tree: PyTree) -> PyTree:
    """A tree of the same structure that holds `function(path, leaf)`."""
    return jax.tree.map_with_path(lambda keys, leaf: function(_path(keys), leaf), tree)


def matching(paths: Collection[str], *patterns: str) -> set[str]:
    """The paths that any pattern matches. A pattern that matches nothing is an error.

    A pattern is a shell wildcard for any run of whole keys: `first` matches `generator/first/kernel`.
    """
    found: set[str] = set()
    for pattern in patterns:
        matches = {path for path in paths if fnmatch.fnmatchcase(f"/{path}/", f"*/{pattern.strip('/')}/*")}
        require(matches, listing(f"{pattern!r} matches no leaf; paths look like", list(paths)[:5]))
        found |= matches
    return found


def check_match(expected: PyTree, given: PyTree, heading: str = "the trees do not match") -> None:
    """Raises one error that lists every missing, surplus and misshapen leaf of `given`.

    >>> check_match({"a": np.ones(2), "b": 1.0}, {"a": np.ones(3), "c": 1.0})
    Traceback (most recent call last):
    ganjax.types.UserError: the trees do not match:
      missing    b ()
      surplus    c ()
      misshapen  a is (3,), not (2,)
    """
    want, have = (
        {path: np.shape(leaf) for path, leaf in flatten(tree).items()} for tree in (expected, given)
    )
    faults = [
        *(f"missing    {path} {shape}" for path, shape in want.items() if path not in have),
        *(f"surplus    {path} {shape}" for path, shape in have.items() if path not in want),
        *(
            f"misshapen  {p} is {have[p]}, not {shape}"
            for p, shape in want.items()
            if have.get(p, shape) != shape
        ),
    ]
    require(not faults, listing(heading, faults))
