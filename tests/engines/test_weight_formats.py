"""The weight formats in the engines that have them. test_ggml.py has ggml's."""

from functools import cache

import pytest

import opgauge
from opgauge.engines import Unsupported, registry
from opgauge.errors import MissingDependencyError
from opgauge.package import Package
from tests.support.helpers import judge, through, verdicts
from tests.support.prerequisites import missing

OPTIONS = {"openvino": {"precision": "f32", "group_size": "0"}, "mlx": {"compile": "false"}}
FP8 = [f"fp8_{e}_{extent}" for e in ("e4m3", "e5m2") for extent in ("tensor", "row", "block")]
COMMON = ["w16a32", "int4wo_asym_g32", "int4_partial_g32", "mxfp8"]
IN_BOTH_OPS = {
    "onnxruntime": [*COMMON, *FP8, "onnx_dynamic"],
    "openvino": [*COMMON, *FP8, "mxfp4", "nvfp4", "nf4", "gguf_q4_0", "gguf_q8_0"],
    "mlx": [*COMMON, "int4_mlx_g64", "mxfp4", "nvfp4", "gguf_q4_0", "gguf_q4_1", "gguf_q8_0"],
    "litert": ["w16a32"],
}
TAKEN = [
    *(
        (name, f"{op}_{scheme}")
        for name, schemes in IN_BOTH_OPS.items()
        for scheme in schemes
        for op in ("linear", "embedding")
    ),
    ("onnxruntime", "linear_nf4"),
    ("onnxruntime", "embedding_mxfp4"),
    ("onnxruntime", "embedding_nvfp4"),
]


@cache
def engine(name):
    try:
        return registry.create(name, registry.locate(name), OPTIONS.get(name, {}))
    except MissingDependencyError:
        missing(f"the extra {name}")


@pytest.fixture(scope="module")
def path(recorded):
    return {path.stem: path for path in recorded(["linear", "embedding"])}.__getitem__


@pytest.mark.parametrize(("name", "package"), TAKEN)
def test_an_engine_reads_every_bit_of_a_format_that_it_has(path, name, package):
    methods = Package(path(package)).methods
    method = "random_blocks_f32" if "random_blocks_f32" in methods else "odd_blocks_f32"
    # Without VNNI, its integer products saturate.
    options = {"arithmetic": opgauge.arithmetic(name)} if "onnx_dynamic" in package else {}
    results = judge(path(package), through(engine(name)), method.__eq__, **options)
    assert verdicts(results) == {"pass"}


@pytest.mark.parametrize("op", ["linear", "embedding"])
def test_onnx_runtime_takes_a_last_group_that_is_not_full(path, op):
    run = through(engine("onnxruntime"))
    for scheme in ("int4_partial_g32", "fp8_e4m3_block"):
        assert verdicts(judge(path(f"{op}_{scheme}"), run, "odd_tiles_f32".__eq__)) == {"pass"}


@pytest.mark.parametrize(
    ("name", "scheme", "method", "reason"),
    [
        ("onnxruntime", "gguf_q4_k", "odd_blocks_f32", "the scheme gguf_q4_k"),
        ("onnxruntime", "nf4", "odd_blocks_f16", "only float32"),
        ("openvino", "int4_partial_g32", "odd_tiles_f32", "are all full"),
        ("mlx", "int4_partial_g32", "odd_tiles_f32", "whole groups"),
        ("mlx", "int4wo_asym_g32", "odd_blocks_bf16", "bf16 can't hold"),
    ],
)
def test_what_it_could_take_only_by_changing_it_is_declined(path, name, scheme, method, reason):
    package = path(f"linear_{scheme}")
    with pytest.raises(Unsupported, match=reason):
        judge(package, through(engine(name)), method.__eq__)
