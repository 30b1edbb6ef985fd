"""An ONNX graph under construction, whose tensors keep JAX's shapes and symbolic sizes."""

import ast
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ganjax.types import UserError

OPSET, IR_VERSION = 17, 8
NCHW, NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
"""The transpositions to each layout from the other."""
_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", "floordiv": "Div", "mod": "Mod"}


class Unsupported(UserError):
    """The function does something that has no translation here."""


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """An operator, and its one output. Nodes that the graph's output does not need are never written."""

    operator: str
    inputs: tuple["Node | np.ndarray", ...]
    attributes: dict[str, Any]


def node(operator: str, *inputs: Node | np.ndarray | Sequence[int], **attributes: Any) -> Node:
    """An operator on other nodes, constant arrays, or lists of integers."""
    arrays = (x if isinstance(x, Node | np.ndarray) else np.array(x, np.int64) for x in inputs)
    return Node(operator, tuple(arrays), attributes)


def transposed(x: Node | np.ndarray, order: Sequence[int]) -> Node | np.ndarray:
    """`x.transpose(order)`, merged with any transposition that made `x`."""
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    if x.operator == "Transpose":
        return transposed(x.inputs[0], [x.attributes["perm"][axis] for axis in order])
    return x if list(order) == sorted(order) else node("Transpose", x, perm=list(order))


def made_by(x: Node | np.ndarray, operator: str) -> Node | None:
    """`x`, if it is that operator's output."""
    return x if isinstance(x, Node) and x.operator == operator else None


class Sizes:
    """Turns JAX's symbolic sizes into tensors, given a one-element tensor for each symbol."""

    def __init__(self, **symbols: Node) -> None:
        self._known: dict[str, Node | np.ndarray] = dict(symbols)

    def __call__(self, *sizes: Any) -> Node | np.ndarray:
        """The sizes, as one int64 vector."""
        parts = [self._evaluate(ast.parse(str(size), mode="eval").body) for size in sizes]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.array(sizes, np.int64)
        return node("Concat", *parts, axis=0)

    def _evaluate(self, expression: ast.expr) -> Node | np.ndarray:
        text = ast.unparse(expression)
        if text not in self._known:
            match expression:
                case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                    self._known[text] = np.array([ast.literal_eval(expression)], np.int64)
                case ast.BinOp(a, operator, b) if type(operator) in _ARITHMETIC:
                    self._known[text] = node(_ARITHMETIC[type(operator)], *map(self._evaluate, (a, b)))
                case ast.Call(ast.Name(name), arguments) if name in _ARITHMETIC:
                    self._known[text] = node(_ARITHMETIC[name], *map(self._evaluate, arguments))
                case _:
                    raise Unsupported(f"a size of {text}")
        return self._known[text]


def serialise(x: Node, y: Node, shapes: Sequence[Sequence[int | str]], description: str) -> bytes:
    """The file of the float32 graph from `x` to `y`, which get the names `input` and `output`."""
    names: dict[int, str] = {id(x): "input", id(y): "output"}
    nodes, constants = [], []
    for part in _in_order(y):
        name = names.setdefault(id(part), f"{getattr(part, 'operator', 'constant').lower()}_{len(names)}")
        if isinstance(part, np.ndarray):
            constants.append(numpy_helper.from_array(part, name))
        elif part is not x:
            inputs = [names[id(given)] for given in part.inputs]
            nodes.append(helper.make_node(part.operator, inputs, [name], name, **part.attributes))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in zip(("input", "output"), shapes, strict=True)
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "ganjax", ends[0], ends[1], constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="ganjax",
        doc_string=description,
    )
    return model.SerializeToString()


def _in_order(last: Node) -> Iterable[Node | np.ndarray]:
    """All that `last` needs, each after its own inputs. A deep network would overflow a recursion."""
    seen, stack = {id(last)}, [(last, iter(last.inputs))]
    while stack:
        given = next((x for x in stack[-1][1] if id(x) not in seen), None)
        if given is None:
            yield stack.pop()[0]
            continue
        seen.add(id(given))
        if isinstance(given, Node):
            stack.append((given, iter(given.inputs)))
        else:
            yield given
