"""The two translations, on a method or two of each op, with the settings that keep float32."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec

import pytest

from opgauge.engines import Unsupported
from opgauge.engines.registry import create, locate
from opgauge.errors import UsageError
from opgauge.package import Package
from tests.support.helpers import judge, through, verdicts
from tests.support.prerequisites import missing

EXACT = {"openvino": {"precision": "f32", "group_size": "0"}, "mlx": {"compile": "false"}}
BOTH = [
    *("linear float odd_f32", "mul float same_shape_f16", "amax float last_axis_bf16"),
    *("linear int4wo_g32 odd_small_groups_f32", "linear int8wo odd_small_groups_f32"),
    *("linear w8a32 odd_small_groups_f32", "embedding int4wo_g32 decode_f32"),
    *("conv2d float depthwise_f32", "sdpa float cross_f32", "sdpa float prefill_f32"),
    *("rms_norm float decode_f32", "layer_norm float decode_f32", "gru float sequence_f32"),
    *("relu float then_view_permute_clamp_f32", "softmax float decode_f32"),
]


def made(name, **options):
    if find_spec(name) is None:
        missing(f"'.[{name}]'")
    return create(name, locate(name), options)


@cache
def exact(name):
    return made(name, **EXACT[name])


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("case", BOTH)
def test_a_translation_passes(recorded, name, case):
    op, scheme, method = case.split()
    results = judge(*recorded([op], [scheme]), through(exact(name)), method.__eq__)
    assert verdicts(results) == {"pass"}


@pytest.mark.parametrize(
    ("name", "op", "scheme", "reason"),
    [
        ("openvino", "linear", "8da4w_g32", "linear with the argument 'dynamic'"),
        ("openvino", "gru", "w8a32", "no compressed weights"),
        ("mlx", "linear", "8da4w_g32", "linear with the argument 'dynamic'"),
        ("mlx", "linear", "int8", "the op quantize_per_tensor"),
    ],
)
def test_what_an_engine_lacks_is_declined(recorded, name, op, scheme, reason):
    package = Package(*recorded([op], [scheme]))
    with pytest.raises(Unsupported, match=reason):
        exact(name).load(package.method(package.methods[0]))


def test_openvino_makes_an_integer_kernel_of_static_int8_and_the_note_names_it(recorded):
    method = Package(*recorded(["linear"], ["int8"])).method("prefill_f32")
    assert "i8" in exact("openvino").load(method).note.lower().partition("fullyconnected")[2]


@pytest.mark.parametrize(
    ("name", "option"),
    [("openvino", "precision"), ("openvino", "group_size"), ("mlx", "device"), ("mlx", "precise")],
)
def test_a_wrong_option_is_named(name, option):
    with pytest.raises(UsageError, match=f"{option} must be .*, not '-1'"):
        made(name, **{option: "-1"})


def test_the_telemetry_of_openvino_never_loads(tmp_path):
    exact("openvino")
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('it loaded')")
    code = (
        "import sys; from opgauge.engines.openvino import OpenVinoEngine; OpenVinoEngine();"
        "assert not [n for n, m in sys.modules.items() if m and ('telemetry' in n or '.ovc' in n)]"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
