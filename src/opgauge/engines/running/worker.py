"""The process that an engine runs in, so that its crash or hang costs one method."""

import gc
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opgauge.engines.protocol import Engine, Kernel
from opgauge.engines.registry import create
from opgauge.engines.running.hostile_arrays import HostileEngine, MemoryFault
from opgauge.engines.running.inputs import InputOverwritten, call_kernel
from opgauge.errors import OpgaugeError, PackageError, Unsupported, one_line
from opgauge.judge.observation import NoOutputs, NotedOutputs, Outcome
from opgauge.package import Method, Package
from opgauge.package.dtypes import Array
from opgauge.package.reader import blaming
from opgauge.processes import Parent


def _arrays(returned: Any) -> list[Array]:
    """Copies, since an engine may use its buffers again."""
    items = returned if isinstance(returned, Sequence) else [returned]
    for item in items:
        if not isinstance(item, np.ndarray | np.generic) or item.dtype.hasobject:
            raise TypeError(f"the kernel returned a {type(item).__name__}, not a NumPy array")
    return [np.array(item, order="C") for item in items]


def run_method(engine: Engine, package: Package, name: str) -> NotedOutputs:
    """The results of each call of a method, from running every sample that calls it."""
    samples, reset = package.sample_set("golden"), getattr(engine, "reset", None)
    kernels: dict[str, Kernel] = {}
    methods: dict[str, Method] = {}
    outputs = NotedOutputs()
    for number in samples.samples_of[name]:
        calls = samples[number]
        for method in map(
            package.method, dict.fromkeys(c.method for c in calls if c.method not in kernels)
        ):
            if method.stateful and reset is None:
                raise Unsupported("the method keeps state, and the engine has no reset()")
            kernels[method.name], methods[method.name] = engine.load(method), method
        if reset is not None:
            reset()
        for call in calls:
            results = _arrays(call_kernel(kernels[call.method], methods[call.method], call.inputs))
            if call.method == name:
                outputs.append(results)
    return _noted(outputs, kernels[name])


def _call_with(engine: Engine, method: Method, calls: Sequence[Sequence[Array]]) -> NotedOutputs:
    """For a method that no package holds. `calls` has the inputs of each."""
    kernel, outputs = engine.load(method), NotedOutputs()
    for inputs in calls:
        if reset := getattr(engine, "reset", None):
            reset()
        outputs.append(_arrays(call_kernel(kernel, method, inputs)))
    return _noted(outputs, kernel)


def _noted(outputs: NotedOutputs, kernel: Kernel) -> NotedOutputs:
    note = getattr(kernel, "note", None)
    outputs.note = None if note is None else str(note)
    return outputs


def _prepare(engine: Engine, methods: Iterable[Method], on_step: Callable[[], None]) -> Outcome:
    """Whatever goes wrong here comes up again in `load`, for the methods that it touches."""
    try:
        if prepare := getattr(engine, "prepare", None):
            steps = prepare(list(methods))
            for _ in steps if isinstance(steps, Iterator) else ():
                on_step()
    except Exception as error:
        traceback.print_exc()
        return NoOutputs("error", one_line(error))
    return []


def _from_package(
    engine: Engine, package: Package, names: str | list[str], parent: Parent
) -> Outcome | PackageError:
    """Runs the method of one name, and prepares those of a list."""

    def run(name: str) -> Outcome:
        with blaming(package.path):
            return run_method(engine, package, name)

    def on_step() -> None:
        package.release()
        parent.send(None)

    try:
        if isinstance(names, str):
            return _outcome(partial(run, names))
        return _prepare(engine, map(package.method, names), on_step)
    finally:
        package.release()


def _outcome(run: Callable[[], Outcome]) -> Outcome | PackageError:
    try:
        return run()
    except PackageError as error:
        return error
    except MemoryFault as fault:
        return NoOutputs("fail", str(fault))
    except InputOverwritten as fault:
        return NoOutputs("error", str(fault))
    except Unsupported as reason:
        return NoOutputs("unsupported", one_line(reason) or "no reason given")
    except Exception as error:
        traceback.print_exc()  # seen with --verbose
        place = traceback.extract_tb(error.__traceback__)[-1]
        return NoOutputs("error", f"{one_line(error)} ({Path(place.filename).name}:{place.lineno})")


def main() -> None:
    parent = Parent()
    name, target, options, search_path, hostile = parent.receive()
    sys.path[:] = dict.fromkeys(search_path)
    gc.disable()  # importing torch makes a million objects and no garbage
    try:
        engine = create(name, target, options)
        description = dict(getattr(engine, "describe", dict)())
    except OpgaugeError as error:
        traceback.print_exc()
        parent.send(type(error)(str(error)))
        parent.receive()  # until it is stopped
    gc.freeze()
    gc.enable()
    description = {str(key): str(value) for key, value in description.items()}
    parent.send((description, hasattr(engine, "prepare")))
    package, engine = None, HostileEngine(engine) if hostile else engine
    while True:
        match parent.receive():
            case Path() as path, names:
                if package is None or package.path != path:
                    package = Package(path)
                parent.send(_from_package(engine, package, names, parent))
            case "prepare", methods:
                parent.send(_prepare(engine, methods, partial(parent.send, None)))
            case "call", calls:
                for call in calls:
                    parent.send(_outcome(partial(_call_with, engine, *call)))


if __name__ == "__main__":
    main()
