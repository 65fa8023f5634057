"""The engine, which runs a graph node by node."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from opgauge.errors import Unsupported
from opgauge.package import PackedWeight, Ref
from opgauge.package.dtypes import is_float
from tests.support.strangers.formats import cast, widen
from tests.support.strangers.kernel import Kernel
from tests.support.strangers.ops import OPS
from tests.support.strangers.ops.quantization import unpack
from tests.support.strangers.summation import ORDERS
from tests.support.unpacking.decoders import Parts, unpacked


@dataclass(frozen=True)
class Stranger:
    order: str = "lanes"  # of every sum: a key of ORDERS
    fma: bool = False
    distribute: bool = False  # decodes as q * s - zp * s, and not as (q - zp) * s
    by_group: bool = False  # a linear sums codes, and scales each group's sum
    round_between: bool = True  # rounds intermediates and decoded weights to their dtype
    fault: object = None
    node: int | None = None  # the index in graph.nodes of the only node that has the fault
    ops: dict = field(default_factory=dict, hash=False)  # kernels in place of those of OPS

    def load(self, method):
        if unknown := {node.op for node in method.graph.nodes} - OPS.keys():
            raise Unsupported(f"no kernel for {min(unknown)}")
        return partial(self._run, method)

    def kernel(self, method, node, *given):
        return Kernel(self, *given)

    def _run(self, method, *inputs):
        values = {
            name: unpacked(method, name) or method.constant(name) for name in method.constants
        }
        values.update(zip(method.graph.inputs, inputs, strict=True))
        coded = {}
        with np.errstate(all="ignore"):
            for index, node in enumerate(method.graph.nodes):
                hooks = self.fault.hooks if self.fault and self.node in (None, index) else {}
                self._compute(method, node, hooks, values, coded)
            specs = method.graph.specs
            return [np.array(cast(values[x], specs[x].dtype), order="C") for x in method.results]

    def _compute(self, method, node, hooks, values, coded):
        def dtype_of(name):
            value = values.get(name)
            if isinstance(value, PackedWeight):
                return value.scales.dtype
            if isinstance(value, Parts):
                return method.graph.specs[node.outputs[0].name].dtype
            return method.graph.specs[name].dtype if name in method.graph.specs else value.dtype

        def read(position, arg):
            if isinstance(arg, list):
                return [read(None, item) for item in arg]
            if not isinstance(arg, Ref):
                return arg
            value = values[arg.name]
            if isinstance(value, PackedWeight):
                value = unpack(kernel, value)
                kernel.coded[position] = kernel.decoded
            elif isinstance(value, Parts):
                value = kernel.stored(value.values())
            elif arg.name in coded:
                kernel.coded[position] = coded[arg.name]
            if not is_float(value.dtype):
                return value
            return kernel.step("operand", widen(value), dtype=dtype_of(arg.name))

        first = next(node.refs())
        given = values[method.graph.inputs[0]]
        kernel = self.kernel(method, node, hooks, dtype_of(first), first in method.constants, given)
        arguments = [read(*arg) for arg in enumerate(node.args.values())]
        arguments = kernel.step("arguments", arguments, op=node.op)
        if any(isinstance(x, np.ndarray) and not x.size for x in arguments):
            outputs = _of_nothing(method, node, arguments)
        else:
            outputs = self.ops.get(node.op, OPS[node.op])(kernel, *arguments)
        outputs = kernel.step("computed", outputs, op=node.op, x=arguments)
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        names = list(node.defines())
        dtypes = [dtype_of(name) for name in names]
        outputs = [
            np.asarray(y) if is_float(dtype) else cast(y, dtype)
            for y, dtype in zip(outputs, dtypes, strict=True)
        ]
        outputs = kernel.step("outputs", outputs, dtypes=dtypes)
        if self.node is not None or not set(names).isdisjoint(method.results):
            outputs = kernel.step("results", outputs, dtypes=dtypes)
        for name, y, dtype in zip(names, outputs, dtypes, strict=True):
            values[name] = cast(y, dtype) if self.round_between or not is_float(dtype) else y
        # A consumer that went back to the codes would not see a fault in this node's output.
        if ".dequantize_" in node.op and not (hooks and self.node is not None):
            coded[names[0]] = kernel.decoded


def _of_nothing(method, node, arguments):
    """With an empty operand, a result is empty too, or else a sum of no terms."""
    specs = (method.graph.specs[name] for name in node.defines())
    zeros = tuple(np.zeros(s.shape, np.float32 if is_float(s.dtype) else s.dtype) for s in specs)
    has_bias = node.op == "aten.linear.default" and arguments[2] is not None
    return (zeros[0] + arguments[2],) if has_bias else zeros


HONEST = {
    **{order: Stranger(order) for order in ORDERS},
    **{f"{order}-fma": Stranger(order, fma=True) for order in ORDERS},
    "distributed": Stranger(distribute=True),
    "distributed-fma": Stranger(distribute=True, fma=True),
    "by-group": Stranger(by_group=True),
    "unrounded": Stranger(round_between=False),
}
