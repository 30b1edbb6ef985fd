"""Pure functions that blend, select and reshape pytrees of weights, and the `Model` that holds them.

A leaf's path joins its keys with slashes, as in `generator/first/kernel`. A *pattern* is a shell wildcard
for any run of whole keys, such as `first`, `blocks/conv*` or `*/bias`. One that matches nothing is an error.
"""

from ganjax.weights.model import Model
from ganjax.weights.surgery import (
    add,
    average,
    change_inputs,
    change_outputs,
    difference,
    graft,
    interpolate,
    mask,
    rename,
    select,
)
from ganjax.weights.tables import table
from ganjax.weights.trees import check_match, flatten, unflatten

__all__ = [
    "Model",
    "add",
    "average",
    "change_inputs",
    "change_outputs",
    "check_match",
    "difference",
    "flatten",
    "graft",
    "interpolate",
    "mask",
    "rename",
    "select",
    "table",
    "unflatten",
]
