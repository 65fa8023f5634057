"""The engines on the packages of a language model's ops, and on int8 weights."""

import pytest

from opgauge import vulkan
from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.engines.reference import ReferenceEngine
from opgauge.engines.torch import TorchEngine
from opgauge.engines.vulkan import VulkanEngine
from opgauge.errors import Unsupported
from opgauge.package import Package
from tests.support.helpers import judge, named, through, verdicts
from tests.support.kernels.language_model_tables import OPS, SCHEMES
from tests.support.prerequisites import missing

KERNELS = {
    "embedding_float": "Gather",
    "embedding_int4wo_g32": "GatherBlockQuantized",
    "embedding_int8wo": "GatherBlockQuantized",
    "linear_int8wo": "MatMulNBits",
    "rms_norm_float": "RMSNormalization",
    "layer_norm_float": "LayerNormalization",
    "softmax_float": "Softmax",
    "sdpa_float": "Attention",
}
LARGE = ("decode_f", "decode_b", "prefill_f", "prefill_b", "large_k", "same_sign")


@pytest.fixture(scope="module")
def paths(recorded):
    return {
        path.stem: path for path in (*recorded(OPS, SCHEMES), *recorded(["linear"], ["int8wo"]))
    }


def small(package):
    return lambda name: not (package.startswith("linear") and name.startswith(LARGE))


@pytest.mark.parametrize("package", KERNELS)
@pytest.mark.parametrize("engine", [TorchEngine, ReferenceEngine])
def test_every_method_is_inside_the_bound(paths, package, engine):
    results = judge(paths[package], through(engine()), small(package))
    assert {(result.verdict, result.rule) for result in results.values()} == {("pass", "bound")}


@pytest.mark.parametrize("package", KERNELS)
def test_onnx_runtime_runs_its_own_kernel_and_passes_in_f32(paths, package):
    stored = Package(paths[package])
    nodes = OnnxRuntimeEngine().translator(stored.method(stored.methods[0])).model().graph.node
    assert {node.op_type for node in nodes} - {"Cast", "Identity"} == {KERNELS[package]}
    results = judge(
        paths[package],
        through(OnnxRuntimeEngine()),
        lambda name: name.endswith("_f32") and small(package)(name),
    )
    assert verdicts(results) == {"pass"}


def test_onnx_runtime_keeps_the_scores_of_f16_attention_in_f16(paths):
    results = judge(paths["sdpa_float"], through(OnnxRuntimeEngine()), lambda n: n.endswith("_f16"))
    assert named(results) == {"narrow-accumulator"}
    assert all(result.causes for result in results.values() if result.verdict != "pass")


def test_the_shaders_decline_these_ops_convolutions_and_int8_weights(paths, recorded):
    if not vulkan.devices():
        missing("a Vulkan driver (libvulkan1 and mesa-vulkan-drivers)")
    engine = VulkanEngine()
    others = recorded(["conv1d"], ["float", "int8"])
    for package in map(Package, (*paths.values(), *others)):
        with pytest.raises(Unsupported, match=r"no shader for|other than int4"):
            engine.load(package.method(package.methods[0]))
