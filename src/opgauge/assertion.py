"""`assert_correct`: one line in place of `assert_close`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from opgauge.arithmetics import files
from opgauge.arithmetics.model import RECORDED
from opgauge.catalog.foreign import unfused
from opgauge.errors import OpgaugeError, Unsupported, UsageError, one_line
from opgauge.judge.observation import Observation
from opgauge.package import Call
from opgauge.package.dtypes import SCALAR_TYPE_IDS, Array
from opgauge.record.trace import trace
from opgauge.reference.choices import Choices
from opgauge.reference.formula import is_known
from opgauge.reference.interpreter import Reference
from opgauge.report.explanation import failure_lines
from opgauge.results import Result
from opgauge.torch_bridge import to_numpy, to_torch
from opgauge.verdicts.hearing import Hearing


def assert_correct(
    actual: Any, function: Callable[..., Any], *inputs: Any, arithmetic: files.Named | None = None
) -> None:
    """Raise AssertionError, with the cause, unless `actual` is `function(*inputs)`, rounded.

        opgauge.assert_correct(my_kernel(x, w), torch.nn.functional.linear, x, w)

    `function` is any torch function or module. `actual` and the inputs are torch tensors on any
    device or NumPy arrays, alone or in tuples, lists and dicts; other inputs are passed on as
    they are. Raises `Unsupported`, naming the op, if the function calls one that has no bound.
    `arithmetic` says how `actual` was computed: a name such as "h100", or a TOML file.

    The function may work in place. It is traced at every call, so what it closes over may change.
    No file is written.
    """
    __tracebackhide__ = True  # pytest shows the caller's line
    if not callable(function):
        raise UsageError(f"the second argument must be a function, not {type(function).__name__}")
    declared = RECORDED if arithmetic is None else files.arithmetic(arithmetic)
    observation = observe(function, inputs, _arrays(actual))
    blank = Result(engine="", package="", method=observation.method.name, verdict="pass")
    with np.errstate(all="ignore"):
        if not any(map(_is_off_the_cpu, tree_leaves(inputs))):
            # With exact results to compare, what is as good as PyTorch's own passes as it does.
            observation = replace(observation, precise=[_exact(observation)])
        hearing = Hearing(lambda name: observation, "bound", (), True, declared)
        result = hearing.judge(observation, blank)
        result = hearing.diagnose().get(result.method, result)
    if result.verdict == "unsupported":
        raise Unsupported(result.message)
    if result.verdict != "pass":
        raise AssertionError("\n".join(failure_lines(result)))


class _Traced(torch.nn.Module):
    """Takes just the tensors among a function's inputs, as the inputs of a graph must be."""

    def __init__(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> None:
        super().__init__()
        self.function = function
        self._leaves, self._structure = tree_flatten(inputs)
        self.tensors = [leaf for leaf in self._leaves if _is_tensor(leaf)]

    def forward(self, *tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        leaves = [next(given) if _is_tensor(leaf) else leaf for leaf in self._leaves]
        return _by_key(self.function(*tree_unflatten(leaves, self._structure)))


def observe(
    function: Callable[..., Any], inputs: tuple[Any, ...], outputs: list[Array]
) -> Observation:
    """The function is traced at each call, since what it closes over may have changed."""
    model = _Traced(function, inputs)
    name = getattr(function, "__name__", type(function).__name__)
    arrays = list(map(_array, model.tensors))

    def copies() -> list[torch.Tensor]:
        """It may work in place. They stay on their device, where its own tensors are."""
        return [x.detach().clone() if torch.is_tensor(x) else to_torch(x) for x in model.tensors]

    try:
        with unfused():
            traced = trace(name, model, copies(), {}, is_known)
        Reference(traced.method)
    except Unsupported as unknown:
        raise Unsupported(f"opgauge has no bound for {unknown}, which {name} uses") from None
    except OpgaugeError as error:
        raise Unsupported(f"opgauge can't trace {name}: {one_line(error)}") from None
    with torch.inference_mode():  # once more, since tracing may take an op apart
        golden = _arrays(model(*copies()))
    keys = ["the result"] if len(golden) == 1 else [f"result {n}" for n in range(len(golden))]
    call = Call(name, arrays, golden, output_keys=keys)
    return Observation(traced.method, [call], [outputs], [golden], None)


def _exact(observation: Observation) -> list[Array]:
    reference = Reference(observation.method)
    inputs = reference.bind([observation.calls[0].inputs])
    return [y.center[0] for y in reference.run(inputs, Choices(fused=True), rough=True).results]


def _is_off_the_cpu(value: object) -> bool:
    """There PyTorch may use tf32, or other short cuts, and is no measure."""
    return isinstance(value, torch.Tensor) and value.device.type != "cpu"


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _by_key(results: Any) -> Any:
    """So that two dicts match whatever their order."""
    if isinstance(results, Mapping):
        return [_by_key(results[key]) for key in sorted(results, key=str)]
    return list(map(_by_key, results)) if isinstance(results, list | tuple) else results


def _arrays(results: Any) -> list[Array]:
    return [_array(leaf) for leaf in tree_leaves(_by_key(results)) if leaf is not None]


def _array(tensor: Any) -> Array:
    if not _is_tensor(tensor) and not isinstance(tensor, np.generic):
        raise UsageError(f"expected a torch tensor or a NumPy array, not {type(tensor).__name__}")
    try:
        array = to_numpy(tensor) if torch.is_tensor(tensor) else np.asarray(tensor)
    except TypeError:  # NumPy has no such dtype, or it is sparse
        raise Unsupported(f"opgauge has no bound for {tensor.type()}") from None
    if array.dtype not in SCALAR_TYPE_IDS:
        raise Unsupported(f"opgauge has no bound for tensors of {array.dtype}")
    return array
