"""The kinds of processor that docs/findings.md tells apart."""

from opgauge.engines.running.host import describe_cpu


def processor_kind():
    features = set(describe_cpu()["cpu_features"].split())
    if "avx512_fp16" in features or "avx2" not in features:
        return "another"
    if "avx512f" not in features:
        return "another" if "avx_vnni" in features else "AVX2"
    if "avx512_bf16" in features:
        return "BF16"
    return "VNNI" if "avx512_vnni" in features and "avx_vnni" not in features else "another"
