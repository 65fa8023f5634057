"""An engine in plain NumPy, honest or with a planted fault, written apart from the judge.

Its author knew the package format, the catalog and what each cause id means, but not how the
reference bounds an op or how a cause is recognized. Keep it so: mend a kernel or a label here
when it is untrue, never because the judge fails to name it.
"""

from tests.support.strangers.engine import HONEST, Stranger
from tests.support.strangers.faults import FAULTS, Fault
from tests.support.strangers.held_out import HELD_OUT
from tests.support.strangers.summation import ORDERS
from tests.support.strangers.third_set import THIRD_SET

__all__ = ["FAULTS", "HELD_OUT", "HONEST", "ORDERS", "THIRD_SET", "Fault", "Stranger"]
