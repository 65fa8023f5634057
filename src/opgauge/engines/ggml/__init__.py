"""The ggml adapter. Each op is one small graph, which `layers` or `tensor_ops` builds and runs."""
