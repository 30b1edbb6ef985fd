"""What Griffe, which reads the source for the API reference, needs to be told about it."""

import re
from typing import Any

import griffe

FLAX_DATACLASSES = {"flax.linen.Module", "flax.struct.PyTreeNode"}


class FlaxFields(griffe.Extension):
    """Shows the fields of Flax's modules and structs, which become dataclasses at run time, as arguments."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for member in pkg.members.values():
            if isinstance(member, griffe.Module):
                self.on_package(pkg=member)
            elif isinstance(member, griffe.Class) and any(
                getattr(base, "canonical_path", None) in FLAX_DATACLASSES
                for ancestor in (member, *member.mro())
                for base in ancestor.bases
            ):
                dataclass = griffe.ExprName("dataclasses.dataclass")
                member.decorators.append(griffe.Decorator(dataclass, lineno=None, endlineno=None))


class Doctests(griffe.Extension):
    """Puts doctests in code fences, since Markdown would take them for quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)
