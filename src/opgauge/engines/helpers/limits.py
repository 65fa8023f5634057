"""How much a package may ask an engine to compute. A graph of a few bytes can ask for terabytes."""

from opgauge.errors import Unsupported

# Over all of a method's intermediates. Twice the decoded weights of the largest vocabularies.
MAX_ELEMENTS = 1 << 31


def require_modest(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise Unsupported("its intermediate values have more elements than the limit of 2^31")
