"""Whether a method holds together: its names, its constants, its sizes and its samples.

ExecuTorch validates the names just as strictly, so nothing that it writes is refused for them.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from opgauge.errors import PackageError, Unsupported
from opgauge.package import limits
from opgauge.package.dtypes import Array, describe
from opgauge.package.graph import Graph, Method, TensorSpec
from opgauge.package.samples import Call


def validate_method(method: Method, package_bytes: int) -> None:
    try:
        _check_names(method.graph, [*method.constants, *method.zeroed_buffers])
        for name in (*method.graph.inputs, *method.zeroed_buffers):
            if name not in method.graph.specs:
                raise ValueError(f"{name!r} has no shape or dtype")
        if strays := method.write_backs.keys() - method.graph.outputs:
            raise ValueError(f"{min(strays)!r} is written back, but is no output")
    except ValueError as error:
        raise PackageError(f"method {method.name!r} is malformed: {error}") from error
    backed = limits.ELEMENTS_PER_BYTE * package_bytes
    _check_sizes(method, max(limits.ELEMENTS, backed))
    total = sum(constant.spec.least_size for constant in method.constants.values())
    what = f"the sum of the constants of method {method.name!r}"
    limits.enforce(what, total, limits.CONSTANT_ELEMENTS + backed, "elements")
    for name, constant in method.constants.items():
        if constant.key not in method.data:
            raise PackageError(
                f"method {method.name!r} needs the missing constant {constant.key!r}"
            )
        with contextlib.suppress(Unsupported):  # packed by a codec that is not known
            method.encoded(name) or method.constant(name)


def validate_call(method: Method, call: Call) -> None:
    """An engine that is handed a call which does not fit would take the blame for it."""
    _check_arrays(method, "inputs", method.graph.inputs, call.inputs)
    if call.outputs is None:
        raise PackageError(f"a sample of {method.name!r} has no recorded outputs")
    # A graph lists only its tensors, and a call may return numbers among them.
    if len(call.outputs) <= len(method.results):
        _check_arrays(method, "outputs", method.results, call.outputs)


def _check_arrays(method: Method, side: str, names: Sequence[str], arrays: Sequence[Array]) -> None:
    problem = f"a sample of {method.name!r} does not fit its {side}"
    if len(names) != len(arrays):
        raise PackageError(f"{problem}: it has {len(arrays)}, not {len(names)}")
    for name, array in zip(names, arrays, strict=True):
        spec = method.graph.specs.get(name)
        if spec is not None and not spec.admits(array):
            raise PackageError(f"{problem}: {describe(array.dtype, array.shape)} is not {spec}")


def _subgraphs(graph: Graph) -> Iterator[Graph]:
    return (arg for node in graph.nodes for arg in node.args.values() if isinstance(arg, Graph))


def _check_names(graph: Graph, bound: Iterable[str]) -> None:
    """Each value is defined once, before it is read. So there is no cycle."""
    defined: set[str] = set()

    def define(names: Iterable[str]) -> None:
        for name in names:
            if name in defined:
                raise ValueError(f"the value {name!r} is defined twice")
            defined.add(name)

    define([*graph.inputs, *bound])
    for node in graph.nodes:
        for name in (*node.refs(), *filter(None, (out.alias_of for out in node.outputs))):
            if name not in defined:
                later = any(name in other.defines() for other in graph.nodes)
                how = "before it is computed (a cycle?)" if later else "but nothing defines it"
                raise ValueError(f"node {node.name!r} reads {name!r} {how}")
        define(node.defines())
    if missing := [name for name in graph.outputs if name not in defined]:
        raise ValueError(f"the output {missing[0]!r} is never computed")
    for subgraph in _subgraphs(graph):
        _check_names(subgraph, ())


def _specs(graph: Graph) -> Iterator[tuple[str, TensorSpec]]:
    yield from graph.specs.items()
    for subgraph in _subgraphs(graph):
        yield from _specs(subgraph)


def _check_sizes(method: Method, most: int) -> None:
    total = 0
    constants = ((name, constant.spec) for name, constant in method.constants.items())
    for name, spec in (*constants, *_specs(method.graph)):
        count = spec.least_size
        if count > most:
            limits.enforce(f"{name!r} of method {method.name!r}, {spec},", count, most, "elements")
        total += count
    what = f"the sum of the tensors of method {method.name!r}"
    limits.enforce(what, total, limits.TENSORS * most, "elements")
