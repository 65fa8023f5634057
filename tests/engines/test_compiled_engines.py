"""The engines int8, c and cortex-m, over the catalog."""

import pytest

from opgauge.engines import c
from opgauge.engines.c import CEngine
from opgauge.engines.cortex_m import CortexMEngine
from opgauge.engines.int8 import Int8Engine
from opgauge.engines.running.worker import run_method
from opgauge.errors import Unsupported, UsageError
from opgauge.package import Package
from tests.support.helpers import judge, tiny_package
from tests.support.int8_models import need_compiler, need_cortex_m


@pytest.fixture(scope="module")
def compiled():
    need_compiler()
    need_cortex_m()
    return CEngine(sanitize="true"), CortexMEngine()


def outputs_of(engine, path):
    package = Package(path)
    if hasattr(engine, "prepare"):
        engine.prepare([package.method(name) for name in package.methods])
    return {name: run_method(engine, package, name) for name in package.methods}


def bits(outputs):
    return {
        name: [[y.tobytes() for y in call] for call in calls] for name, calls in outputs.items()
    }


def not_passing(path, outputs):
    results = judge(path, lambda method, calls: outputs[method.name])
    return {name: result.verdict for name, result in results.items() if result.verdict != "pass"}


def test_the_three_engines_pass_int8_and_agree_bit_for_bit(recorded, compiled):
    paths = recorded(None, ["int8"])
    assert {"conv2d_int8", "div_int8", "tanh_int8"} <= {path.stem for path in paths}
    for path in paths:
        in_process = outputs_of(Int8Engine(), path)
        assert not_passing(path, in_process) == {}, path.name
        for engine in compiled:
            assert bits(outputs_of(engine, path)) == bits(in_process), (path.name, engine)


def test_the_compiled_engines_pass_w8a32(recorded, compiled):
    paths = recorded(["linear", "conv1d", "gru"], ["w8a32"])
    assert len(paths) == 3
    for path in paths:
        for engine in compiled:
            assert not_passing(path, outputs_of(engine, path)) == {}, (path.name, engine)


def test_a_package_is_built_once_and_never_serves_another(recorded, compiled, monkeypatch):
    builds, real = [], c.HostBuild
    monkeypatch.setattr(c, "HostBuild", lambda *p, **o: builds.append(len(p)) or real(*p, **o))
    log, sqrt = map(Package, recorded(["log", "sqrt"], ["int8"]))
    outputs_of(compiled[0], log.path)
    assert builds == [len(log.methods)]
    name = next(name for name in sqrt.methods if name in log.methods)
    alone = {name: run_method(compiled[0], sqrt, name)}
    assert bits(alone) == bits({name: run_method(Int8Engine(), sqrt, name)})


def test_a_float_method_is_declined(compiled, tmp_path):
    package = Package(tiny_package(tmp_path / "float.ptn"))
    for engine in (Int8Engine(), *compiled):
        with pytest.raises(Unsupported, match=r"without .*int8"):
            engine.load(package.method("forward"))
    with pytest.raises(UsageError, match="true or false"):
        CEngine(sanitize="maybe")
