import tracemalloc

import numpy as np

from opgauge.judge.cause import causes
from opgauge.package import Package
from opgauge.reference.arithmetic import Arithmetic
from opgauge.reference.interpreter import Reference
from opgauge.reference.ops import linear
from tests.support.helpers import linear_package


def test_a_linear_in_bands_of_channels_equals_the_whole_under_every_variant(recorded, monkeypatch):
    [path] = recorded(["linear"], ["8da4w_g32"])
    package, name = Package(path), "odd_groups_m1_bf16"
    method, call = package.method(name), package.sample_set("golden").calls_of(name)[0]
    whole, banded = Reference(method), Reference(method)
    variants = [(v,) for cause in causes().values() for v in cause.variants if whole.can_vary(v)]
    for chosen in [(), *variants]:
        results = []
        for reference, elements in ((whole, 1 << 40), (banded, 1)):
            monkeypatch.setattr(linear, "_BAND_ELEMENTS", elements)
            arithmetic = Arithmetic(reference.honest()[0], chosen)
            [y] = reference.run(reference.bind([call.inputs]), arithmetic)
            results.append(np.broadcast_arrays(y.center, y.slack, y.sigma))
        np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-13, err_msg=str(chosen))


def test_a_large_weight_is_never_whole_in_float64(tmp_path):
    weight = np.ones((4096, 4096), np.float32)
    method = Package(linear_package(tmp_path / "a.ptn", weight[:1], weight)).method("forward")
    tracemalloc.start()
    [y] = Reference(method)(weight[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (y == 4096).all()
    assert peak < 8 * weight.size
