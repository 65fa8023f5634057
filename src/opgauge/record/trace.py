"""A model's graph, taken from the ops it calls while it runs.

`torch.export` finds the same nodes for a model of fixed shapes, but takes ten times as long as
running it. The graph is functional: a tensor that is changed in place gets a new name.

A call that comes down to one core ATen op is stored as that op, as ExecuTorch's `to_native` would:
`conv2d` as `convolution`. Any other call stays whole, where `to_native` would split it: `silu`,
`stack`, `lstm`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from opgauge.catalog.types import QuantizedWeight
from opgauge.catalog.watching import Watcher
from opgauge.errors import OpgaugeError
from opgauge.package import EncodedWeight, Method
from opgauge.package.graph import ConstantKind
from opgauge.record.core_ops import AtenCall, aten, core_form, decomposition, results_of, twin
from opgauge.record.graph_builder import GraphBuilder

# `numpy` and `tolist` are no ops, but both call `resolve_conj`.
_READS_DATA = {aten.item, aten._local_scalar_dense, aten.resolve_conj}
_IDENTITIES = {aten.alias, aten.detach}
_RESHAPES = {aten.view, aten.squeeze, aten.unsqueeze, *_IDENTITIES}


@dataclass(frozen=True)
class Trace:
    method: Method
    outputs: list[torch.Tensor]


def outputs_of(result: Any) -> list[torch.Tensor]:
    """The tensors that a model returned, however it nested them."""
    leaves = [leaf for leaf in tree_leaves(result) if leaf is not None]
    if not leaves or not all(isinstance(leaf, torch.Tensor) for leaf in leaves):
        raise OpgaugeError("the model must return tensors")
    return leaves


def trace(
    name: str,
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    weights: Mapping[str, QuantizedWeight | EncodedWeight],
    keeps: Callable[[str], bool] = lambda op: True,
) -> Trace:
    """Run `model` once. `weights` are stored packed, in place of the op that decodes them.

    An op that `keeps` rejects is replaced by its definition in other ops, if torch has one.
    """
    tracer = _Tracer(GraphBuilder(name), model, inputs, weights, keeps)
    random_state = torch.default_generator.get_state()
    with torch.inference_mode():
        with Watcher(tracer.watch):
            outputs = outputs_of(model(*inputs))
        method = tracer.finish(outputs)
    if not torch.equal(random_state, torch.default_generator.get_state()):
        raise OpgaugeError("the model draws random numbers")
    return Trace(method, outputs)


def _plain(path: str, tensor: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """A tensor, or the parts of a tensor subclass."""
    if not hasattr(tensor, "__tensor_flatten__"):
        yield path, tensor
        return
    for part in tensor.__tensor_flatten__()[0]:
        yield from _plain(f"{path}.{part}", getattr(tensor, part))


def _share_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


def _write_back(view: AtenCall, changed: torch.Tensor) -> AtenCall:
    """The call that gives a tensor its new value, once its view `changed` has one."""
    base, *place = view.bound().values()
    op = view.op.overloadpacket
    if op in _RESHAPES:
        return AtenCall(aten.view.default, (changed, list(base.shape)), {}, [base])
    if op is aten.permute:
        back = sorted(range(base.ndim), key=lambda axis: place[0][axis] % base.ndim)
        return AtenCall(aten.permute.default, (changed, back), {}, [base])
    if op in (aten.select, aten.slice):
        scatter = aten.select_scatter if op is aten.select else aten.slice_scatter
        return AtenCall(scatter.default, (base, changed, *place), {}, [base])
    if op is aten.split_with_sizes:
        (sizes, dim), number = place, [part is changed for part in view.results].index(True)
        ends = sum(sizes[:number]), sum(sizes[: number + 1])
        return AtenCall(aten.slice_scatter.default, (base, changed, dim, *ends), {}, [base])
    raise OpgaugeError(f"the model changes a tensor through a view made by {view.op}")


class _Tracer:
    def __init__(
        self,
        builder: GraphBuilder,
        model: torch.nn.Module,
        inputs: Sequence[torch.Tensor],
        weights: Mapping[str, QuantizedWeight | EncodedWeight],
        keeps: Callable[[str], bool],
    ) -> None:
        self._builder, self._keeps = builder, keeps
        # All by id. Tensors are kept, so that no id is used twice.
        self._tensors: dict[int, torch.Tensor] = {}
        self._names: dict[int, str] = {}
        self._views: dict[int, AtenCall] = {}  # the call that made each view
        self._state: set[int] = set()  # the model's own tensors
        for path, parameter in model.named_parameters():
            if isinstance(encoded := weights.get(path), EncodedWeight):  # it is already decoded
                self._bind(parameter, builder.add_encoded(path, encoded))
                self._state.add(id(parameter))
            elif path not in weights:
                self._add_state(path, parameter, ConstantKind.PARAMETER)
        self._packed = {
            id(weight.codes): builder.add_packed(path, weight)
            for path, weight in weights.items()
            if isinstance(weight, QuantizedWeight)
        }
        for path, buffer in model.named_buffers():
            self._add_state(path, buffer, ConstantKind.BUFFER)
        for tensor in inputs:
            self._bind(tensor, builder.add_input(tensor))

    def _bind(self, tensor: torch.Tensor, name: str) -> None:
        self._tensors[id(tensor)], self._names[id(tensor)] = tensor, name

    def _add_state(self, path: str, tensor: torch.Tensor, kind: ConstantKind) -> None:
        for part_path, part in _plain(path, tensor):
            self._bind(part, self._builder.add_constant(part_path, part, kind))
            self._state.add(id(part))

    def _name_of(self, tensor: torch.Tensor) -> str:
        if id(tensor) in self._names:
            return self._names[id(tensor)]
        if id(tensor) in self._views:  # its base has changed since
            self._add(self._views[id(tensor)])
        else:  # a plain attribute of a module, or a global
            self._add_state(f"tensor_{len(self._state)}", tensor, ConstantKind.TENSOR)
        return self._names[id(tensor)]

    def _add(self, call: AtenCall) -> None:
        if call.op is aten.view_copy.default and not call.args[0].is_contiguous():
            # A reshape that must copy. torch.export can't follow it unless the copy comes first.
            dense, layout = call.args[0].contiguous(), {"memory_format": torch.contiguous_format}
            self._add(AtenCall(aten.clone.default, call.args[:1], layout, [dense]))
            call = call._replace(args=(dense, *call.args[1:]))
        if call.op.overloadpacket in _IDENTITIES:
            names = [self._name_of(call.args[0])]
        else:
            names = self._builder.add_call(call, self._name_of)
        for tensor, name in zip(call.results, names, strict=True):
            self._bind(tensor, name)

    def _refuse_if_varying(self, args: Sequence[Any]) -> None:
        names = (self._name_of(x) for x in args if id(x) in self._tensors)
        if not self._builder.varying.isdisjoint(names):
            raise OpgaugeError("the model reads a tensor's data in Python, which a graph can't")

    def watch(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if op._schema.is_mutable and op is not aten.detach_.default:
            return self._change(op, args, kwargs)
        result = op(*args, **kwargs)
        results = results_of(result)
        if result is None:  # an assertion
            return None
        if args and id(args[0]) in self._packed:
            self._bind(result, self._packed[id(args[0])])
        elif op.overloadpacket in _READS_DATA or not all(map(torch.is_tensor, results)):
            self._refuse_if_varying(args)
        elif op is aten.lift_fresh.default:  # a tensor written out in the model's code
            path = f"literal_{len(self._tensors)}"
            self._bind(
                result, self._builder.add_constant(path, result.clone(), ConstantKind.TENSOR)
            )
        elif not args or result is not args[0]:
            call = core_form(AtenCall(op, args, kwargs, results))
            if not self._keeps(str(call.op)) and (parts := decomposition(op)) is not None:
                return self._in_parts(op, partial(parts, *args, **kwargs))
            self._add(call)
            if call.op.is_view and _share_memory(results[0], args[0]):
                self._views.update((id(view), call) for view in results)
        return result

    def _in_parts(self, op: Any, run: Callable[[], Any]) -> Any:
        try:
            with Watcher(self.watch):
                return run()
        except OpgaugeError as error:
            raise OpgaugeError(f"in {op}, {error}") from error

    def _root(self, key: int) -> int:
        return self._root(id(self._views[key].args[0])) if key in self._views else key

    def _change(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Record an in-place op as its functional twin, and then let it happen."""
        name = op._opname
        name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        functional = twin(op, name)
        if functional in (None, op) or torch.Tag.inplace_view in op.tags:
            raise OpgaugeError(f"{op} can't be recorded: it has no functional form")
        target, fresh = args[0], self.watch(functional, args, kwargs)
        self._name_of(target)
        if self._root(id(target)) in self._state:
            raise OpgaugeError("the model changes its own tensors, so it keeps state")
        if fresh is not target:
            if fresh.dtype != target.dtype:
                self._add(
                    AtenCall(aten._to_copy.default, [fresh], {"dtype": target.dtype}, [target])
                )
            else:
                self._bind(target, self._name_of(fresh))
            self._spread(target)
        return op(*args, **kwargs)

    def _spread(self, changed: torch.Tensor) -> None:
        """Carry a new value to the tensors that share its memory."""
        current = {id(changed)}
        while id(changed) in self._views:
            back = _write_back(self._views[id(changed)], changed)
            self._add(back)
            changed = back.results[0]
            current.add(id(changed))
        for key in self._views.keys() - current:
            if self._root(key) == id(changed):
                self._names.pop(key, None)

    def finish(self, outputs: Sequence[torch.Tensor]) -> Method:
        names: list[str] = []
        for tensor in outputs:
            name = self._name_of(tensor)
            if name in names or name not in self._builder.computed:  # each result needs a node
                clone = AtenCall(aten.clone.default, [tensor], {}, [tensor])
                [name] = self._builder.add_call(clone, self._name_of)
            names.append(name)
        return self._builder.finish(names)
