"""Which WGSL files make up each kernel. WGSL has no includes, so they are joined here."""

from dataclasses import dataclass
from importlib.resources import files

WORKGROUP_SIZE = 64  # as every kernel declares


@dataclass(frozen=True)
class Shader:
    """One pipeline: its files, the last of which holds `main`, and their `override` values."""

    parts: tuple[str, ...]
    constants: tuple[tuple[str, int], ...] = ()

    def source(self) -> str:
        folder = files("opgauge.vulkan") / "shaders"
        return "\n".join((folder / f"{part}.wgsl").read_text("utf-8") for part in self.parts)


def _arithmetic(exact: bool) -> tuple[str, ...]:
    return ("token", "u64", "real_exact") if exact else ("token", "real_native")


def quantize(float_width: int, code_width: int, exact: bool) -> Shader:
    estimate = "estimate_exact" if exact else "estimate_native"
    return Shader(
        (*_arithmetic(exact), "floats", estimate, "quantize"),
        (("FLOAT_WIDTH", float_width), ("CODE_WIDTH", code_width)),
    )


def dequantize(float_width: int, exact: bool) -> Shader:
    return Shader((*_arithmetic(exact), "dequantize"), (("FLOAT_WIDTH", float_width),))


def extremes(float_width: int) -> Shader:
    return Shader(("floats", "extremes"), (("FLOAT_WIDTH", float_width),))


def choose_qparams(exact: bool) -> Shader:
    return Shader((*_arithmetic(exact), "int8_range", "choose_qparams"))


def dynamic_qparams() -> Shader:
    return Shader((*_arithmetic(exact=True), "int8_range", "dynamic_qparams"))


def widen() -> Shader:
    return Shader(("floats", "widen"), (("FLOAT_WIDTH", 16),))


def linear(weights: str, activations: str, decode: bool) -> Shader:
    """`weights` is "float" or "int4", and `activations` is "float" or "int8"."""
    main = "linear_decode" if decode else "linear_prefill"
    return Shader(("token", "linear", f"weights_{weights}", f"activations_{activations}", main))


def linear_finish(float_width: int) -> Shader:
    return Shader((*_arithmetic(exact=True), "linear_finish"), (("FLOAT_WIDTH", float_width),))
