"""Unpickling that cannot run a file's code."""

import collections
import io
import pickle
import pickletools
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from ganjax.types import UserError, require


class Opaque:
    """Stands in for every class and function that is not allowed. It takes any arguments and does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass


def load(file: BinaryIO, allowed: Mapping[str, Any], persistent: Callable[[Any], Any] | None = None) -> Any:
    """Reads one pickle, leaving `file` just past it.

    `allowed` maps qualified names to what stands for them. Any other name becomes an inert subclass of
    `Opaque` that bears it, so that a checkpoint's weights can be had whatever was saved beside them.
    """

    def guarded(function: Any) -> Any:
        """A fresh wrapper, because a pickle can set attributes on whatever it is handed."""
        return (lambda *args: function(*args)) if callable(function) else function

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            known = {"collections.OrderedDict": collections.OrderedDict, **allowed}
            qualified = f"{module}.{name}"
            return guarded(known[qualified]) if qualified in known else type(qualified, (Opaque,), {})

        def persistent_load(self, key: Any) -> Any:
            require(persistent, "it refers to data outside itself")
            return persistent and persistent(key)

    try:
        return Unpickler(io.BytesIO(_checked(file)), encoding="latin1").load()
    except UserError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(f"it is damaged or not a pickle ({type(error).__name__}: {error})") from error


def _checked(file: BinaryIO) -> bytes:
    """The next pickle's bytes. The unpickler would allocate whatever a damaged index asks for."""
    start = file.tell()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file), 1):
        require(not opcode.name.endswith("PUT") or int(argument or 0) <= count, "it is a damaged pickle")
    length = file.tell() - start
    file.seek(start)
    return file.read(length)
