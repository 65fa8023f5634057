"""Simulated accelerators: engines in plain NumPy that compute in another precision on purpose.

They test the fingerprint, and so share no code with the reference or with the arithmetics.
"""

from tests.support.simulated.bf16_cpu import Bf16Cpu
from tests.support.simulated.drawing import draw, faulty
from tests.support.simulated.engine import Accelerator, Switch
from tests.support.simulated.softmax import HalfSoftmax
from tests.support.simulated.storage import HalfInputs
from tests.support.simulated.units import Blocks, Cast, Codes, Unit

__all__ = [
    "Accelerator",
    "Bf16Cpu",
    "Blocks",
    "Cast",
    "Codes",
    "HalfInputs",
    "HalfSoftmax",
    "Switch",
    "Unit",
    "draw",
    "faulty",
]
