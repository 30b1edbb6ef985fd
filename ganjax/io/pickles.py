"""Unpickling that cannot run a file's code."""

import collections
import io
import pickle
import pickletools
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from ganjax.types import UserError, require

MOST_TUPLES = 10_000
"""Within any one tuple."""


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
    """The next pickle's bytes, if the unpickler can safely be given them.

    It would allocate whatever a damaged index asks for. And hashing a tuple visits all the tuples within,
    which overflows the stack if they lie deep and takes for ever if they repeat. So this counts those, on a
    stack that mirrors the unpickler's.
    """
    start, stack, marks, memo = file.tell(), list[int](), list[int](), dict[Any, int]()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file), 1):
        name, operands = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name == "POP" and marks[-1:] == [len(stack)]:
            marks.pop()
        elif name.endswith("PUT") or name == "MEMOIZE":
            require(int(argument or 0) <= count, "it is a damaged pickle")
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        else:
            marked = pickletools.markobject in operands
            first = (
                marks.pop() - operands.index(pickletools.markobject) if marked else len(stack) - len(operands)
            )
            taken, stack[first:] = stack[first:], []
            # Any other operation may hand on one of its operands.
            tuples = 1 + sum(taken) if "TUPLE" in name else max(taken, default=0)
            require(tuples <= MOST_TUPLES, "its tuples are nested too deeply")
            stack += [tuples] * len(opcode.stack_after)
    length = file.tell() - start
    file.seek(start)
    return file.read(length)
