"""Builds an ONNX graph from arithmetic on its tensors."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._extras import import_extra
from .._installation import __version__

_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 3}, 8
_MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB, nodes included

Shape = tuple[int | str, ...]


class Graph:
    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._bytes = 0

    def input(self, name: str, dtype: Any, shape: Shape) -> "Tensor":
        if re.fullmatch(r"_\d+|label|probabilities|scores|prediction|features|", name):
            name += "_column"  # or it would be taken for an output, or a tensor in between
        tensor = Tensor(self, name, np.dtype(dtype))
        self._inputs.append(self._declare(name, tensor.dtype, shape))
        return tensor

    def output(self, name: str, tensor: "Tensor", shape: Shape) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(self._declare(name, tensor.dtype, shape))

    def constant(self, value: Any, dtype: Any = None) -> "Tensor":
        array, name = np.asarray(value, dtype), f"_{2 * len(self._constants)}"
        self._bytes += array.nbytes
        if self._bytes > _MAX_BYTES:
            raise ValueError("This model's weights exceed the 2 GiB that an ONNX file can hold")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return Tensor(self, name, array.dtype)

    def node(self, op: str, inputs: list["Tensor"], dtype: Any, **attributes: Any) -> "Tensor":
        name, names = f"_{2 * len(self._nodes) + 1}", [tensor.name for tensor in inputs]
        self._nodes.append(self._onnx.helper.make_node(op, names, [name], **attributes))
        return Tensor(self, name, np.dtype(dtype))

    def attribute(self, array: Any) -> Any:
        """Return an array as a node's attribute, which keeps float64."""
        return self._onnx.numpy_helper.from_array(array)

    def type_code(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def model(self, name: str) -> Any:
        helper, domains = self._onnx.helper, {node.domain for node in self._nodes}
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(name, _OPSETS[name]) for name in sorted(domains)],
            ir_version=_IR_VERSION,
            producer_name="fastelm",
            producer_version=__version__,
        )

    def _declare(self, name: str, dtype: Any, shape: Shape) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self.type_code(dtype), shape)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An operand that is not a tensor becomes a constant of this one's type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def apply(self, op: str, *operands: Any, gives: Any = None, **attributes: Any) -> "Tensor":
        inputs = [self, *map(self._operand, operands)]
        return self.graph.node(op, inputs, gives or self.dtype, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.apply("Cast", gives=dtype, to=self.graph.type_code(dtype))

    def along(self, op: str, numbers: Any, **attributes: Any) -> "Tensor":
        """For the operators whose second operand is axes, a shape or indices."""
        return self.apply(op, self.graph.constant(numbers, np.int64), **attributes)

    def replaced(self, where: "Tensor", value: Any) -> "Tensor":
        return self.graph.node("Where", [where, self._operand(value), self], self.dtype)

    def clipped(self, columns: Any, ends: Any, width: int) -> "Tensor":
        """With some of its `width` columns held between their ends. NaN stays."""
        low, high = limits = np.array([[-np.inf], [np.inf]]).repeat(width, axis=1)
        limits[:, list(columns)] = ends
        return self.replaced(self > high, high).replaced(-self > -low, low)

    def floor(self) -> "Tensor":
        """Runtimes have Floor for float32 alone."""
        rounded = self.apply("Round")
        return rounded - (rounded > self).astype(self.dtype)

    def look_up(self, codes: dict[str, int], otherwise: int) -> "Tensor":
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        options = {"default_int64": otherwise, "domain": "ai.onnx.ml"}
        return self.apply("LabelEncoder", gives=np.int64, **table, **options)

    def beside(self, *others: "Tensor") -> "Tensor":
        return self.apply("Concat", *others, axis=1) if others else self

    def is_nan(self) -> "Tensor":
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
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)
