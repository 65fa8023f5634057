"""Two faults in one kernel. Each cause describes one of the two."""

import numpy as np

from opgauge.package.dtypes import BF16
from tests.support.strangers.faults.fault import Fault
from tests.support.strangers.formats import through
from tests.support.strangers.held_out.hooks import changed
from tests.support.strangers.third_set import packages as on

FAULTS = [
    Fault(
        "bf16-scales-and-first-16-biases",  # the pointer to the biases stays on the first tile
        ("bias", "scales-bf16", "narrow-operands"),
        (*on.WEIGHT_ONLY, *on.DYNAMIC, *on.W8A32_LAYERS),
        {
            "weight scales": changed(lambda scales: through(scales, BF16)),
            "bias": changed(lambda bias: np.resize(bias[:16], bias.shape)),
        },
    ),
    Fault(
        "sample-variance-and-keras-epsilon",
        ("variance", "epsilon"),
        on.NORMS,
        {
            "count": changed(lambda count: max(count - 1, 1)),
            "root": lambda root, at: np.sqrt(at.variance + 1e-3),
        },
    ),
    Fault(
        "heads-in-turn-and-scale-squared",  # both the queries and the keys are scaled
        ("attention-scale", "head-mapping"),
        ("sdpa_float",),
        {
            "heads": lambda shared, at: np.arange(len(shared)) % at.kv_heads,
            "score scale": changed(lambda scale: scale * scale),
        },
    ),
    Fault(
        "plain-cast-within-127",
        ("truncates", "range-127"),
        (*on.QUANTIZERS, *on.STATIC),
        {
            "rounded": lambda nearest, at: np.trunc(at.x),
            "limits": changed(lambda ends: (-127, 127) if ends == (-128, 127) else ends),
        },
    ),
]
