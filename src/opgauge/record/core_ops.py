"""Spelling a call as the core ATen op that `to_native` would store, without ever splitting it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from opgauge.catalog.watching import Watcher

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# Not core, but `to_native` keeps them.
_KEPT = {aten.linear, aten.matmul, aten.rms_norm, aten.scaled_dot_product_attention}


class AtenCall(NamedTuple):
    """One call of an ATen op that tracing saw, with the tensors that it returned."""

    op: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    results: Sequence[torch.Tensor]

    def bound(self) -> dict[str, Any]:
        """Every parameter of the op's schema, in order, with its value or its default."""
        parameters = _parameters(self.op)
        return parameters | dict(zip(parameters, self.args, strict=False)) | dict(self.kwargs)


@cache
def _parameters(op: Any) -> dict[str, Any]:
    return {p.name: p.default_value for p in op._schema.arguments}


def results_of(result: Any) -> list[Any]:
    """What an op returned, as a list even if it has one result."""
    return list(result) if isinstance(result, tuple | list) else [result]


def _transpose(x: torch.Tensor, first: int = 0, second: int = -1) -> Any:
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return aten.permute(x, order)


def _split(x: torch.Tensor, size: int, dim: int = 0) -> Any:
    length = x.shape[dim]
    sizes = [min(size, length - start) for start in range(0, length, size or 1)]
    return aten.split_with_sizes(x, sizes or [0], dim)


def _batch_norm(*args: Any) -> Any:
    x, weight, bias, mean, variance, training, momentum, eps, _ = args
    if training:
        return aten._native_batch_norm_legit(x, weight, bias, training, momentum, eps)[0]
    return aten._native_batch_norm_legit_no_training(
        x, weight, bias, mean, variance, momentum, eps
    )[0]


# The ops that torch doesn't itself define by one call of a core op.
_RESPELLED: dict[Any, Callable[..., Any]] = {
    aten.arange.default: partial(aten.arange.start_step, 0),
    aten.arange.start: aten.arange.start_step,
    aten.batch_norm.default: _batch_norm,
    aten._embedding_bag_forward_only.default: aten._embedding_bag,
    aten.floor_divide.default: partial(aten.div, rounding_mode="floor"),
    aten.ones.default: partial(aten.full.default, fill_value=1.0),
    aten.reshape.default: lambda x, shape: (aten.view if x.is_contiguous() else aten.view_copy)(
        x, shape
    ),
    aten.split.Tensor: _split,
    aten.squeeze.default: lambda x: aten.squeeze.dims(x, list(range(x.ndim))),
    aten.squeeze.dim: lambda x, dim: aten.squeeze.dims(x, [dim]),
    aten.t.default: _transpose,
    aten.transpose.int: _transpose,
    aten.zeros.default: partial(aten.full.default, fill_value=0.0),
}


@cache
def _is_final(op: Any) -> bool:
    if op.namespace != "aten" or op.overloadpacket in _KEPT:
        return True
    return op not in _RESPELLED and not {torch.Tag.core, torch.Tag.view_copy}.isdisjoint(op.tags)


@cache
def _definition(op: Any) -> Callable[..., Any] | None:
    # Not `op.decompose`, whose answer depends on which parts of torch have been imported.
    if op not in _RESPELLED and op.has_kernel_for_dispatch_key(_COMPOSITE):
        native = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE)
        return partial(op._op_dk, _COMPOSITE) if native else None
    return _RESPELLED.get(op)


def decomposition(op: Any) -> Callable[..., Any] | None:
    """A function that gives the same result by calling other ops."""
    if (definition := _definition(op)) is not None:
        return definition
    return _core_decompositions().get(op)


@cache
def _core_decompositions() -> dict[Any, Callable[..., Any]]:
    from torch._decomp import core_aten_decompositions  # slow to import, and seldom needed

    return dict(core_aten_decompositions().materialize())


class _Splits(Exception):
    """Stops a definition at its second call."""


def _only_call(call: AtenCall) -> AtenCall | None:
    """The one call that defines `call`, with the same result tensors. None if there isn't one."""
    definition = _definition(call.op)
    if definition is None:
        return None
    inner: list[AtenCall] = []

    def watch(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if inner:
            raise _Splits
        result = op(*args, **kwargs)
        inner.append(AtenCall(op, args, kwargs, results_of(result)))
        return result

    try:
        with Watcher(watch):
            returned = results_of(definition(*call.args, **call.kwargs))
    except _Splits:
        return None
    if not inner or len(returned) != len(call.results):
        return None
    originals = {id(new): old for new, old in zip(returned, call.results, strict=True)}
    results = [originals.pop(id(result), result) for result in inner[0].results]
    return None if originals else inner[0]._replace(results=results)


def core_form(call: AtenCall) -> AtenCall:
    """`call` as one core op if it comes down to one, and otherwise as it is."""
    form: AtenCall | None = call
    while form is not None and not _is_final(form.op):
        form = _only_call(form)
    return form or call


@cache
def twin(op: Any, name: str) -> Any:
    """The same overload of the op called `name`, or None."""
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    return getattr(packet, op._overloadname, None)
