"""What a model may declare. docs/audit.md lists these, and a test keeps the two alike."""

NODES = 1 << 17
TENSORS = 1 << 19
ONNX_BYTES = 2 << 30  # protobuf's own limit; weights beyond it are external data
GRAPH_JSON_BYTES = 256 << 20  # of a .pt2
GGUF_VALUES = 1 << 22  # in the header of a .gguf, its vocabulary included
RANK = 24
NESTING = 16  # of subgraphs and functions
# One tensor that is computed, made up or read from a dump. Weights are limited by their file.
ELEMENTS = 1 << 28
OPS_PER_NODE = 1 << 14  # that one node or one group translates to, with its loops unrolled
