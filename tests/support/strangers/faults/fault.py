"""What a planted fault is, and the groups of packages that faults are put on."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tests.support.strangers.engine import Stranger


def floats(*ops):
    return tuple(f"{op}_float" for op in ops)


EVERY = ("*",)
CONVOLUTIONS = floats("conv1d", "conv2d", "conv_transpose2d")
STATIC_PRODUCTS = ("linear_int8", "conv?d_int8")
INT4 = ("linear_int4wo_*", "linear_8da4w_*", "embedding_int4wo_*")
DYNAMIC = ("linear_8da4w_*",)
WEIGHT_ONLY = ("linear_int4wo_*", "linear_int8wo")
FLOAT_LAYERS = ("linear_float", *CONVOLUTIONS, *WEIGHT_ONLY, "linear_w8a32", "conv1d_w8a32")
FLOAT_PRODUCTS = (*FLOAT_LAYERS, "gru_*", *floats("bmm", "sdpa"))
NORMS = floats("layer_norm", "rms_norm")
SUMS = floats("sum", "mean", "avg_pool2d")
MAXIMA = floats("amax", "max_pool2d")
QUANTIZERS = floats("quantize_per_tensor", "quantize_per_token")
CHOOSER = floats("choose_qparams_per_token_asymmetric")
TABLES = tuple(f"{op}_int8" for op in ("tanh", "sigmoid", "silu", "gelu", "log*", "sqrt", "rsqrt"))
W8 = floats("quantize_w8")


@dataclass(frozen=True)
class Fault:
    name: str
    causes: tuple  # the ids that describe it truthfully, the most helpful first
    packages: tuple  # patterns for the names of the packages that it can be put on
    # By the name of a kernel's step: takes the right value and its context, and gives another.
    hooks: dict = field(repr=False, compare=False)

    def fits(self, package_name):
        return any(fnmatchcase(package_name, pattern) for pattern in self.packages)

    def engine(self, **options):
        """Takes Stranger's options. With `node=n`, only `graph.nodes[n]` has the fault."""
        return Stranger(fault=self, **options)

    def __reduce__(self):
        """Hooks are closures, so another process finds the fault by its name."""
        return _named, (self.name,)


def _named(name):
    from tests.support.strangers import FAULTS, HELD_OUT, THIRD_SET

    return (FAULTS | HELD_OUT | THIRD_SET)[name]


def fault(name, causes, packages, step, hook):
    """A fault in one step. Spaces part the causes."""
    return Fault(name, tuple(causes.split()), packages, {step: hook})


def always(value):
    return lambda right, at: value
