"""Groups of packages by their exact names, so that a new scheme joins none of them unasked.

A fault is left off a package in which no case sets it off.
"""

from tests.support.strangers.faults.fault import floats


def int8(*ops):
    return tuple(f"{op}_int8" for op in ops)


FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "sigmoid", "silu", "tanh", "gelu")

ARITHMETIC = floats("add", "sub", "mul", "div")
INT8_ARITHMETIC = int8("add", "mul", "div")
FLOAT_FUNCTIONS = floats(*FUNCTIONS, "exp")
TABLES = int8(*FUNCTIONS)
NORMS = floats("layer_norm", "rms_norm")
SUMS = floats("sum", "mean", "avg_pool2d")
MAXIMA = floats("amax", "max_pool2d")
SOFTMAXES = floats("softmax", "sdpa")
GRUS = ("gru_float", "gru_w8a32")

DYNAMIC = ("linear_8da4w_g32", "linear_8da4w_g128")
INT4_WEIGHT_ONLY = ("linear_int4wo_g32", "linear_int4wo_g128")
WEIGHT_ONLY = (*INT4_WEIGHT_ONLY, "linear_int8wo")
INT4_EMBEDDINGS = ("embedding_int4wo_g32", "embedding_int4wo_g128")
QUANTIZED_EMBEDDINGS = (*INT4_EMBEDDINGS, "embedding_int8wo")
EMBEDDINGS = ("embedding_float", *QUANTIZED_EMBEDDINGS)
INT4 = (*INT4_WEIGHT_ONLY, *DYNAMIC, *INT4_EMBEDDINGS)
W8A32_LAYERS = ("linear_w8a32", "conv1d_w8a32")

FLOAT_CONVOLUTIONS = floats("conv1d", "conv2d", "conv_transpose2d")
CONVOLUTIONS = (*FLOAT_CONVOLUTIONS, *int8("conv1d", "conv2d"), "conv1d_w8a32")
LINEARS = ("linear_float", "linear_int8", "linear_w8a32", *WEIGHT_ONLY, *DYNAMIC)
STATIC_PRODUCTS = int8("linear", "conv1d", "conv2d")
# Those that sum products of floats.
FLOAT_PRODUCTS = (
    *floats("linear", "bmm", "sdpa"),
    *FLOAT_CONVOLUTIONS,
    *WEIGHT_ONLY,
    *W8A32_LAYERS,
    *GRUS,
)

QUANTIZERS = floats("quantize_per_tensor", "quantize_per_token")
DEQUANTIZERS = floats("dequantize_per_tensor", "dequantize_per_token")
SCALE_CHOOSERS = floats("choose_qparams_per_token_asymmetric", "quantize_w8")
STATIC = (*STATIC_PRODUCTS, *INT8_ARITHMETIC, *TABLES, "relu_int8")

# Those whose results are new floats, and not codes or copies of an operand.
COMPUTED_FLOATS = (
    *ARITHMETIC,
    *FLOAT_FUNCTIONS,
    *NORMS,
    *SUMS,
    *FLOAT_PRODUCTS,
    *DYNAMIC,
    *DEQUANTIZERS,
    *QUANTIZED_EMBEDDINGS,
    *floats("softmax", "rope"),
)
ONLY_F32 = (*W8A32_LAYERS, *GRUS)
ELEMENTWISE = (
    *ARITHMETIC,
    *INT8_ARITHMETIC,
    *FLOAT_FUNCTIONS,
    *TABLES,
    *QUANTIZERS,
    *DEQUANTIZERS,
    "relu_float",
    "relu_int8",
)


def without(packages, unfit):
    return tuple(name for name in packages if name not in unfit)
