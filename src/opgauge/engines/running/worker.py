"""The process that an engine runs in, so that its crash or hang costs one method."""

import gc
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opgauge.engines.protocol import Engine, Kernel
from opgauge.engines.registry import create
from opgauge.errors import OpgaugeError, PackageError, Unsupported, one_line
from opgauge.judge.observation import NoOutputs, NotedOutputs, Outcome
from opgauge.package import Package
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
    outputs = NotedOutputs()
    for number in samples.samples_of[name]:
        calls = samples[number]
        for method in map(
            package.method, dict.fromkeys(c.method for c in calls if c.method not in kernels)
        ):
            if method.stateful and reset is None:
                raise Unsupported("the method keeps state, and the engine has no reset()")
            kernels[method.name] = engine.load(method)
        if reset is not None:
            reset()
        for call in calls:
            results = _arrays(kernels[call.method](*(np.array(x) for x in call.inputs)))
            if call.method == name:
                outputs.append(results)
    note = getattr(kernels[name], "note", None)
    outputs.note = None if note is None else str(note)
    return outputs


def _prepare(engine: Engine, package: Package, names: Sequence[str], parent: Parent) -> Outcome:
    """Whatever goes wrong here comes up again in `load`, for the methods that it touches."""
    try:
        if prepare := getattr(engine, "prepare", None):
            steps = prepare([package.method(name) for name in names])
            for _ in steps if isinstance(steps, Iterator) else ():
                package.release()
                parent.send(None)
    except Exception as error:
        traceback.print_exc()
        return NoOutputs("error", one_line(error))
    finally:
        package.release()
    return []


def _outcome(engine: Engine, package: Package, name: str) -> Outcome | PackageError:
    try:
        with blaming(package.path):
            return run_method(engine, package, name)
    except PackageError as error:
        return error
    except Unsupported as reason:
        return NoOutputs("unsupported", one_line(reason) or "no reason given")
    except Exception as error:
        traceback.print_exc()  # seen with --verbose
        place = traceback.extract_tb(error.__traceback__)[-1]
        return NoOutputs("error", f"{one_line(error)} ({Path(place.filename).name}:{place.lineno})")
    finally:
        package.release()


def main() -> None:
    parent = Parent()
    name, target, options, search_path = parent.receive()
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
    parent.send({str(key): str(value) for key, value in description.items()})
    package = None
    while True:
        path, method = parent.receive()
        if package is None or package.path != path:
            package = Package(path)
        if isinstance(method, str):
            parent.send(_outcome(engine, package, method))
        else:
            parent.send(_prepare(engine, package, method, parent))


if __name__ == "__main__":
    main()
