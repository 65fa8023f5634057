"""The translations of TFLite's operators, against LiteRT's reference kernels."""

import numpy as np
import pytest

from opgauge.models.tflite.operator import translations
from opgauge.report.explanation import explanation
from opgauge.report.summary import summarize
from tests.support.models.auditing import audit_dump, not_passed
from tests.support.models.tflite_models import F32, Builder, Codes, int8_cnn

RNG = np.random.default_rng(0)
FLOAT, INT32, BOOL = (F32(0),), (np.int32(0),), (np.False_,)


def normal(*shape):
    return RNG.standard_normal(shape).astype(F32)


def case(kinds, *inputs, first=1, results=FLOAT, table=None, **fields):
    """The inputs from `first` on are constants. A list among them always is."""
    return [(kind, inputs, first, results, table and (table, fields)) for kind in kinds.split()]


def lstm(**fields):
    gates = [
        *normal(4, 6, 5),
        *normal(4, 6, 6),
        -1,
        -1,
        -1,
        *normal(4, 6),
        -1,
        -1,
        "state",
        "state",
    ]
    return case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        normal(2, 4, 5),
        *gates,
        table="UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
        **fields,
    )


X, IMAGE, POSITIVE = normal(3, 4, 5), normal(2, 7, 8, 4), np.abs(normal(3, 20)) + F32(0.1)
TWO, WHOLE = (F32(0), F32(0)), RNG.integers(1, 20, (3, 5), np.int32)
STEPS = {"strideW": 2, "strideH": 3}
WINDOW = {"table": "Pool2D", "filterWidth": 3, "filterHeight": 2, **STEPS}
CASES = [
    *case(
        "ABS CEIL COS EXP FLOOR NEG RELU ROUND SIGN SIN TANH LOGISTIC HARD_SWISH ELU SQUARE", 3 * X
    ),
    *case("RELU6 RELU_N1_TO_1 RELU_0_TO_1 ZEROS_LIKE LOG_SOFTMAX", 4 * X),
    *case("LOG SQRT RSQRT", POSITIVE),
    *case("GELU", X, table="Gelu", approximate=True),
    *case("LEAKY_RELU", X, table="LeakyRelu", alpha=0.3),
    *case("SOFTMAX", X, table="Softmax", beta=0.7),
    *case("L2_NORMALIZATION", X, table="L2Norm"),
    *case(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        table="LocalResponseNormalization",
        radius=1,
        bias=2,
        alpha=0.3,
        beta=0.75,
    ),
    *case("CAST", 9 * X, results=INT32),
    *case("MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD", X, normal(4, 1), first=2),
    *(
        c
        for kind in ("Add", "Sub", "Mul", "Div")
        for c in case(kind.upper(), X, normal(5), table=kind, fusedActivationFunction=2)
    ),
    *case("ADD_N ATAN2", X, normal(3, 4, 5), first=2),
    *case("POW", POSITIVE, normal(20)),
    *case(
        "BITWISE_XOR RIGHT_SHIFT FLOOR_DIV FLOOR_MOD", WHOLE - 9, WHOLE[::-1] % 4 + 1, results=INT32
    ),
    *case(
        "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
        X.round(),
        normal(5).round(),
        results=BOOL,
    ),
    *case("LOGICAL_AND LOGICAL_OR", X > 0, X[0] > 1, results=BOOL),
    *case("LOGICAL_NOT", X > 0, results=BOOL),
    *case("SELECT", np.array([True, False, True]), X, -X),
    *case("SELECT_V2", X[0] > 0, X, F32(2)),
    *case("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN", X, [0, -1], table="Reducer", keepDims=True),
    *case("REDUCE_ANY REDUCE_ALL", X > 0, [1], table="Reducer", results=BOOL),
    *case("ARG_MAX", X, [1], table="ArgMax", outputType=2, results=INT32),
    *case("ARG_MIN", X, [-1], table="ArgMin", outputType=2, results=INT32),
    *case("TOPK_V2", X, np.int32(2), results=(F32(0), *INT32)),
    *case("CUMSUM", X, np.int32(1), table="Cumsum", exclusive=True, reverse=True),
    *case(
        "FULLY_CONNECTED",
        X,
        normal(7, 10),
        normal(7),
        table="FullyConnected",
        fusedActivationFunction=3,
    ),
    *case(
        "FULLY_CONNECTED",
        normal(9, 64),
        Codes(RNG.integers(-127, 128, (20, 64), np.int8), 0.01),
        -1,
        table="FullyConnected",
    ),
    *case("BATCH_MATMUL", X, normal(1, 6, 4), first=2, table="BatchMatMul", adjX=True, adjY=True),
    *case(
        "CONV_2D", IMAGE, normal(6, 2, 3, 2), normal(6), table="Conv2D", dilationHFactor=2, **STEPS
    ),
    *case(
        "CONV_2D",
        IMAGE,
        Codes(RNG.integers(-127, 128, (6, 3, 3, 4), np.int8), 0.01),
        normal(6),
        table="Conv2D",
        padding=1,
        **STEPS,
    ),
    *case(
        "DEPTHWISE_CONV_2D",
        IMAGE,
        normal(1, 3, 3, 8),
        normal(8),
        table="DepthwiseConv2D",
        depthMultiplier=2,
        **STEPS,
    ),
    *case(
        "CONV_3D",
        normal(1, 4, 5, 6, 2),
        normal(2, 3, 2, 2, 3),
        normal(3),
        table="Conv3D",
        strideD=2,
        **STEPS,
    ),
    *case(
        "CONV_3D_TRANSPOSE",
        [1, 4, 6, 4, 3],
        normal(2, 3, 3, 3, 2),
        normal(1, 2, 2, 2, 2),
        first=3,
        table="Conv3D",
        strideD=2,
        **STEPS,
    ),
    *case(
        "TRANSPOSE_CONV",
        [2, 20, 16, 3],
        normal(3, 4, 3, 4),
        IMAGE,
        normal(3),
        first=3,
        table="TransposeConv",
        **STEPS,
    ),
    *case("MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D", IMAGE, **WINDOW),
    *(
        c
        for kind, table in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        for c in case(kind, IMAGE, [11, 16], table=table, **how)
    ),
    *lstm(),
    *lstm(cellClip=0.5),
    *case(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        normal(2, 4, 5),
        normal(6, 5),
        normal(6, 6),
        normal(6),
        "state",
        table="SequenceRNN",
        fusedActivationFunction=4,
    ),
    *case(
        "RNN",
        normal(2, 5),
        normal(6, 5),
        normal(6, 6),
        normal(6),
        "state",
        table="RNN",
        fusedActivationFunction=1,
    ),
    *case("RESHAPE", X, [6, -1]),
    *case("SQUEEZE", X[:1], table="Squeeze"),
    *case("EXPAND_DIMS REVERSE_V2", X, [-2]),
    *case("TRANSPOSE TILE", X, [2, 0, 1]),
    *case("BROADCAST_TO", X[:, :1], [2, 3, 4, 5]),
    *case("FILL", [2, 3], F32(1.5), first=2),
    *case("REVERSE_SEQUENCE", X, [2, 5, 3], table="ReverseSequence", seqDim=2),
    *case("CONCATENATION", X, -X, table="Concatenation", axis=-2),
    *case("PACK", X, -X, table="Pack", axis=2, valuesCount=2),
    *case("UNPACK", normal(3, 2), table="Unpack", axis=1, num=2, results=TWO),
    *case("SPLIT", [1], X, first=2, table="Split", numSplits=2, results=TWO),
    *case("SPLIT_V", X, [-1, 2], [2], table="SplitV", numSplits=2, results=TWO),
    *case("SLICE", X, [1, 0, 2], [-1, 3, 2]),
    *case(
        "STRIDED_SLICE",
        X,
        [1, 0, -1],
        [2, 0, 0],
        [1, 2, -2],
        table="StridedSlice",
        endMask=2,
        shrinkAxisMask=1,
    ),
    *case(
        "STRIDED_SLICE",
        X,
        [0, 0, 1],
        [0, 0, 4],
        [1, 1, 1],
        table="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    *case("PAD", X, [[0, 1], [2, 0], [1, 1]]),
    *case("PADV2", X, [[0, 1], [2, 0], [1, 1]], F32(7)),
    *(
        c
        for mode in (0, 1)
        for c in case("MIRROR_PAD", X, [[0, 1], [2, 0], [1, 3]], table="MirrorPad", mode=mode)
    ),
    *case("GATHER", X, [[3, 0], [1, 1]], table="Gather", axis=1),
    *case("GATHER", X, [[3, 0], [1, 1], [4, 2]], table="Gather", axis=2, batchDims=1),
    *case("GATHER_ND", X, [[2, 0], [1, 3]]),
    *case("EMBEDDING_LOOKUP", WHOLE[0], normal(20, 6)),
    *case("SCATTER_ND", [[1], [0], [1]], X, [2, 4, 5], first=2),
    *case("SEGMENT_SUM", X, [0, 0, 1]),
    *(
        c
        for kind in ("SUM", "PROD", "MAX", "MIN")
        for c in case(f"UNSORTED_SEGMENT_{kind}", X, [2, -1, 2], [3])
    ),
    *case("DYNAMIC_UPDATE_SLICE", X, normal(1, 2, 2), [1, 9, 0]),
    *case("ONE_HOT", WHOLE, np.int32(12), F32(2), F32(-1), table="OneHot", axis=1),
    *case("DEPTH_TO_SPACE", IMAGE, table="DepthToSpace", blockSize=2),
    *case("SPACE_TO_DEPTH", IMAGE[:, 1:], table="SpaceToDepth", blockSize=2),
    *case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 0], [0, 1]]),
    *case("BATCH_TO_SPACE_ND", normal(12, 2, 3, 2), [2, 3], [[1, 0], [0, 2]]),
    *case("SHAPE", X, table="Shape", outType=2, results=INT32),
    *case("RANK", X, results=INT32),
    *case("BROADCAST_ARGS", np.array([3, 1], np.int32), [2, 1, 5], results=INT32),
    *case("RANGE", F32(0.5), F32(9), F32(0.3)),
    *case("WHERE", X > 1, results=(np.int64(0),)),
]


def grid(scale, point, dtype=np.int8):
    return Codes(np.zeros((), dtype), scale, point)


CODES = Codes(np.arange(-128, 128, dtype=np.int8).reshape(1, 4, 4, 16), 0.043, -9)
MIXED = CODES._replace(
    array=RNG.permutation(CODES.array.ravel()).reshape(1, 4, 4, 16), scales=0.017
)
SAME, FINE = (grid(0.043, -9),), (grid(0.031, 7),)
QUANTIZED = [
    *case("QUANTIZE", X, results=FINE),
    *case("QUANTIZE HARD_SWISH RELU RELU6 ELU ABS EXP", CODES, results=FINE),
    *case("DEQUANTIZE", CODES),
    *case("LOGISTIC", CODES, results=(grid(1 / 256, -128),)),
    *case("TANH", CODES, results=(grid(1 / 128, 0),)),
    *case("SOFTMAX", MIXED, table="Softmax", beta=1, results=(grid(1 / 256, -128),)),
    *case("LEAKY_RELU", CODES, table="LeakyRelu", alpha=0.3, results=FINE),
    *case("SQUARED_DIFFERENCE", CODES, MIXED, first=2, results=(grid(0.2, -128),)),
    *(
        c
        for kind in ("Add", "Sub", "Mul")
        for c in case(kind.upper(), CODES, MIXED, first=2, table=kind, results=(grid(0.07, 3),))
    ),
    *case(
        "BATCH_MATMUL",
        CODES,
        MIXED,
        first=2,
        table="BatchMatMul",
        adjY=True,
        results=(grid(0.3, 3),),
    ),
    *case("MEAN SUM", MIXED, [1], table="Reducer", results=FINE),
    *case("MAX_POOL_2D AVERAGE_POOL_2D", CODES, results=SAME, **WINDOW),
    *case("RESIZE_BILINEAR", CODES, [7, 8], table="ResizeBilinear", results=SAME),
    *case("PAD", CODES, [[0, 0], [1, 0], [0, 2], [0, 0]], results=SAME),
]


@pytest.mark.parametrize("given", CASES + QUANTIZED, ids=lambda given: given[0])
def test_the_reference_kernel_is_within_the_bound(given, tmp_path):
    (kind, inputs, first, results, options), b = given, Builder()

    def placed(number, x):
        if isinstance(x, str):
            return b.tensor(np.zeros((2, 6), F32), variable=True)
        return b.input(x) if number < first and not isinstance(x, list) else x

    b.op(kind, *(placed(*pair) for pair in enumerate(inputs)), options=options, results=results)
    report = audit_dump(b.saved(tmp_path), b.every_tensor(), allow="double-rounding")
    if kind == "LOCAL_RESPONSE_NORMALIZATION":  # its reference kernel leaves out a neighbour
        assert not_passed(report) == [("t1", "fail", "tail")]
        report = audit_dump(b.saved(tmp_path), b.every_tensor("BUILTIN"))
    assert not_passed(report) == []
    assert report.results[0].resolution < 0.02


def test_every_translation_has_a_case():
    with_subgraphs, beside_another = {"IF", "WHILE", "STABLEHLO_COMPOSITE"}, {"LSTM"}
    tested = {given[0] for given in CASES + QUANTIZED}
    assert translations().keys() - tested == with_subgraphs | beside_another


def audit_of_a_swish(tmp_path, to_whole_steps):
    b = int8_cnn()
    tensors = b.every_tensor()
    real = (tensors["depthwise"] - 5.0) * 0.013
    steps = to_whole_steps(real * (real + 3).clip(0, 6) / 6 / 0.007)
    tensors["swish"] = (steps - 75).clip(-128, 127).astype(np.int8)
    return audit_dump(b.saved(tmp_path), tensors, methods="swish")


def test_the_room_for_fixed_point_hides_no_fault(tmp_path):
    report = audit_of_a_swish(tmp_path, np.floor)
    assert [result.verdict for result in report.results] == ["fail"]


def test_a_pass_that_needs_the_room_says_so_in_a_sentence(tmp_path):
    report = audit_of_a_swish(tmp_path, lambda steps: np.rint(steps + 0.2))
    [noted] = report.results
    assert any(line.startswith("The engine is up to 0.25 steps") for line in explanation(noted))
    assert any(", the engine is up to 0.25 steps" in x.text for x in summarize(report, False, None))


def test_a_bias_with_another_scale_is_blamed_on_the_file(tmp_path):
    b = int8_cnn()
    b.tensors[b.operators[1].inputs[2]].quantization.scale *= 1.001
    assert audit_dump(b.saved(tmp_path), b.every_tensor(), methods="swish").audits[0].notes == ()
    b.tensors[b.operators[1].inputs[2]].quantization.scale *= 2
    report = audit_dump(b.saved(tmp_path), b.every_tensor(), allow="double-rounding")
    assert not_passed(report) == []
    assert "in 1 of its layers, such as depthwise" in report.audits[0].notes[0]
