"""Faults of unpacking, in every weight format. `benchmarks/unpacking.py` tries all pairs."""

from dataclasses import replace

import numpy as np
import pytest

from opgauge.package.codecs import formats_by_scheme
from tests.support.helpers import judge, named, through, verdicts
from tests.support.strangers import HONEST
from tests.support.unpacking.faults import FAULTS, WAYS, Unpacker

BY_NAME = {fault.name: fault for fault in FAULTS}
PLANTED = {
    "gguf_q4_0": ["neighbours share a byte", "scale unsigned"],
    "gguf_q4_1": ["next block's header", "minimum negated"],
    "gguf_q5_0": ["first half's bits"],
    "gguf_q5_1": ["centered too"],
    "gguf_q8_0": ["unsigned bytes", "f16 scales flushed"],
    "gguf_q2_k": ["scales and minimums swapped", "four to a byte"],
    "gguf_q3_k": ["high bits inverted", "q3 nibbles in pairs"],
    "gguf_q4_k": ["top bits of the minimum", "next sub-block's minimum", "signed shift"],
    "gguf_q5_k": ["mask not moved on"],
    "gguf_q6_k": ["unsigned sub-scales", "one scale for two"],
    "gguf_iq4_nl": ["a typing error"],
    "gguf_mxfp4": ["no table"],
    "int4_mlx_g64": ["offset scaled"],
    "int4_partial_g32": ["zero points' nibbles swapped"],
    "nf4": ["nibbles swapped"],
    "mxfp4": ["no sign bit"],
    "mxfp8": ["next block's scale"],
    "nvfp4": ["scale as e5m2"],
    "fp8_e4m3_tensor": ["no fp8 denormals"],
    "fp8_e4m3_row": ["next row's scale"],
    "fp8_e4m3_block": ["first block's scale"],
    "fp8_e5m2_tensor": ["fp8 unsigned"],
    "fp8_e5m2_row": ["scale inverted"],
    "fp8_e5m2_block": ["other fp8"],
    "w16a32": ["weights as bf16"],
}


@pytest.fixture(scope="module")
def paths(recorded):
    return {path.stem: path for path in recorded(["linear", "embedding"], list(PLANTED))}


def test_every_format_has_a_planted_fault():
    assert PLANTED.keys() == formats_by_scheme().keys()


@pytest.mark.parametrize(
    ("scheme", "name"), [(scheme, name) for scheme in PLANTED for name in PLANTED[scheme]]
)
def test_a_planted_fault_is_caught_and_named(paths, scheme, name):
    fault = BY_NAME[name]
    case = "tiny_scales" if "flushed" in name else "random_blocks"
    op = "embedding" if "denormals" in name or scheme in ("nf4", "gguf_q5_k") else "linear"
    results = judge(paths[f"{op}_{scheme}"], through(Unpacker(fault)), f"{case}_f32".__eq__)
    assert (verdicts(results), named(results)) == ({"fail"}, {fault.causes.split()[0]})


@pytest.mark.parametrize("way", WAYS)
def test_honest_ways_to_decode_pass(paths, way):
    dtypes = ["f32", "f16", "bf16"]
    for number, path in enumerate(paths.values()):
        dtype = "f32" if "w16" in path.stem else dtypes[(number + len(way)) % 3]
        results = judge(path, through(Unpacker(way=way)), f"random_blocks_{dtype}".__eq__)
        assert [(r.verdict, r.rule) for r in results.values()] == [("pass", "bound")], path.stem


@pytest.mark.parametrize(
    ("scheme", "stored", "change", "cause"),
    [
        ("int4wo_asym_g32", "weight", lambda byte: byte << 4 | byte >> 4, "nibble-order"),
        ("int4wo_asym_g32", "zero_points", np.zeros_like, "zero-point-correction"),
        ("int4wo_asym_g32", "zero_points", lambda z: np.roll(z, -1, 1), "zero-point-correction"),
        ("onnx_dynamic", "original0", lambda codes: codes ^ -128, "wraps"),
    ],
)
def test_a_fault_in_a_scheme_without_a_codec_is_named(recorded, scheme, stored, change, cause):
    def misreading(method, calls):
        keys = [constant.key for constant in method.constants.values()]
        data = {k: change(method.data[k]) if k.endswith(stored) else method.data[k] for k in keys}
        return through(HONEST["lanes"])(replace(method, data=data), calls)

    results = judge(*recorded(["linear"], [scheme]), misreading, "odd_blocks_f32".__eq__)
    assert (verdicts(results), named(results)) == ({"fail"}, {cause})


def test_a_scale_for_each_token_is_named_where_onnx_has_one_for_all(recorded):
    def by_token(method, calls):
        codes, scale = (method.constant(n) for n in method.constants if n[-1] in "01")
        for (x,) in (call.inputs for call in calls):
            low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
            step = (high - low) / 255
            zero = np.rint(-low / step)
            rounded = ((np.rint(x / step) + zero).clip(0, 255) - zero) * step
            yield [rounded @ (codes * scale).T + method.constant("p_bias")]

    (path,) = recorded(["linear"], ["onnx_dynamic"])
    results = judge(path, lambda *given: list(by_token(*given)), "odd_blocks_f32".__eq__)
    assert (verdicts(results), named(results)) == ({"differs"}, {"activations-per-block"})
