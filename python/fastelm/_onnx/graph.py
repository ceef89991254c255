"""Builds an ONNX graph from arithmetic on its tensors."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._extras import import_extra
from .._installation import __version__

_OPSETS = {"": 18, "ai.onnx.ml": 3}  # the version of each domain's operators
_IR_VERSION = 8  # of the ONNX file format
_MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB, nodes included

Shape = tuple[int | str, ...]


class Graph:
    """An ONNX graph under construction.

    Constants are named `_0`, `_2` and so on, and the results of nodes `_1`, `_3` and so on.
    """

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._bytes = 0

    def input(self, name: str, dtype: Any, shape: Shape) -> "Tensor":
        """Declare an input and return its tensor. A reserved name gets the suffix "_column"."""
        if re.fullmatch(r"_\d+|label|probabilities|scores|prediction|features|", name):
            name += "_column"  # or it would be taken for an output, or a tensor in between
        tensor = Tensor(self, name, np.dtype(dtype))
        self._inputs.append(self._declare(name, tensor.dtype, shape))
        return tensor

    def output(self, name: str, tensor: "Tensor", shape: Shape) -> None:
        """Declare `tensor` as an output of the graph, under this name."""
        self._nodes.append(self._onnx.helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(self._declare(name, tensor.dtype, shape))

    def constant(self, value: Any, dtype: Any = None) -> "Tensor":
        """Add a constant and return its tensor. Raise a ValueError if the file gets too large."""
        array = np.asarray(value, dtype)
        name = f"_{2 * len(self._constants)}"
        self._bytes += array.nbytes
        if self._bytes > _MAX_BYTES:
            raise ValueError("This model's weights exceed the 2 GiB that an ONNX file can hold")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return Tensor(self, name, array.dtype)

    def node(self, op: str, inputs: list["Tensor"], dtype: Any, **attributes: Any) -> "Tensor":
        """Add a node for the operator `op`, and return its result, whose type is `dtype`."""
        name = f"_{2 * len(self._nodes) + 1}"
        input_names = [tensor.name for tensor in inputs]
        self._nodes.append(self._onnx.helper.make_node(op, input_names, [name], **attributes))
        return Tensor(self, name, np.dtype(dtype))

    def attribute(self, array: Any) -> Any:
        """Return an array as a node's attribute, which keeps float64."""
        return self._onnx.numpy_helper.from_array(array)

    def type_code(self, dtype: Any) -> int:
        """Return ONNX's number for a NumPy type."""
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def model(self, name: str) -> Any:
        """Return the finished graph as an `onnx.ModelProto`."""
        helper = self._onnx.helper
        domains = sorted({node.domain for node in self._nodes})
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            ir_version=_IR_VERSION,
            producer_name="fastelm",
            producer_version=__version__,
        )

    def _declare(self, name: str, dtype: Any, shape: Shape) -> Any:
        """Return ONNX's description of an input or output with this name, type and shape."""
        return self._onnx.helper.make_tensor_value_info(name, self.type_code(dtype), shape)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its methods and arithmetic add nodes, and return their results.

    An operand that is not a tensor becomes a constant of this one's type.
    """

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def apply(self, op: str, *operands: Any, gives: Any = None, **attributes: Any) -> "Tensor":
        """Return the result of `op` on this tensor and `operands`.

        The result has the type `gives`, or by default that of this tensor.
        """
        inputs = [self, *map(self._operand, operands)]
        return self.graph.node(op, inputs, gives or self.dtype, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        """Return the tensor cast to `dtype`, or itself if it has that type."""
        if self.dtype == dtype:
            return self
        return self.apply("Cast", gives=dtype, to=self.graph.type_code(dtype))

    def along(self, op: str, numbers: Any, **attributes: Any) -> "Tensor":
        """Return the result of an operator whose second operand is axes, a shape or indices."""
        return self.apply(op, self.graph.constant(numbers, np.int64), **attributes)

    def replaced(self, where: "Tensor", value: Any) -> "Tensor":
        """Return the tensor with `value` in the places that `where` marks."""
        return self.graph.node("Where", [where, self._operand(value), self], self.dtype)

    def clipped(self, columns: Any, ends: Any, width: int) -> "Tensor":
        """Return the tensor with some of its `width` columns clipped. NaN stays NaN.

        `ends` holds the lows of those columns, and then their highs.
        """
        limits = np.array([[-np.inf], [np.inf]]).repeat(width, axis=1)
        limits[:, list(columns)] = ends
        low, high = limits
        return self.replaced(self > high, high).replaced(-self > -low, low)

    def floor(self) -> "Tensor":
        """Return the values rounded down. It uses Round, as runtimes have Floor only in float32."""
        rounded = self.apply("Round")
        return rounded - (rounded > self).astype(self.dtype)

    def look_up(self, codes: dict[str, int], otherwise: int) -> "Tensor":
        """Return each string's code as int64, or `otherwise` for one that is not in `codes`."""
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        options = {"default_int64": otherwise, "domain": "ai.onnx.ml"}
        return self.apply("LabelEncoder", gives=np.int64, **table, **options)

    def beside(self, *others: "Tensor") -> "Tensor":
        """Return this tensor and `others`, concatenated along axis 1."""
        return self.apply("Concat", *others, axis=1) if others else self

    def is_nan(self) -> "Tensor":
        """Return a boolean tensor that marks the values that are NaN."""
        return self.astype(np.float32).apply("IsNaN", gives=np.bool_)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.apply("Greater", other, gives=np.bool_)

    def __neg__(self) -> "Tensor":
        return self.apply("Neg")

    def _operand(self, value: Any) -> "Tensor":
        """Return `value` if it is a tensor, and otherwise a constant of this tensor's type."""
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)
