"""What a fingerprint of a simulated accelerator must come to."""

import numpy as np

import opgauge
from opgauge.judge.choices import settle
from opgauge.judge.observation import Observation, calls_of
from opgauge.judge.trial import Hypothesis, Trial
from tests.support.simulated.units import Blocks

_MOST_PRODUCTS = 1 << 20  # a simulation of more takes long


def fingerprint_of(factory, subject, **options):
    """`factory` is a function of this package, and `subject` an op, a scheme and a dtype."""
    op, scheme, dtype = subject
    engine = f"tests.support.simulated:{factory}"
    return opgauge.fingerprint(
        engine=engine, engine_options=options, ops=op, schemes=scheme, dtypes=dtype
    )


def outputs_of(engine, package, dtype, most=_MOST_PRODUCTS):
    """By name, for the package's smaller methods in one dtype."""
    outputs = {}
    for name in (name for name in package.methods if name.endswith(f"_{dtype}")):
        calls = calls_of(package, "golden", name)
        if sum(call.outputs[0].size * call.inputs[0].shape[-1] for call in calls) <= most:
            kernel = engine.load(package.method(name))
            outputs[name] = [kernel(*call.inputs) for call in calls]
    return outputs


def outside(package, outputs, arithmetic):
    """The methods that break their bounds. No cause is looked for."""

    def holds(name):
        observation = Observation.of(package, name, outputs[name])
        if observation.mismatch():
            return False
        return settle(Trial(observation, arithmetic), Hypothesis())[1].holds

    with np.errstate(all="ignore"):
        return [name for name in outputs if not holds(name)]


def phrases(unit):
    """What the table must say of an f32 float linear. The rest depends on what shows."""
    said = []
    if unit.quantizer:
        symmetric, block = unit.quantizer
        scope = f"in blocks of {block}" if block else "per token"
        said.append(f" {'symmetrically' if symmetric else 'asymmetrically'}, {scope}")
    if isinstance(unit.accumulator, Blocks):
        length, bits, _ = unit.accumulator
        said += [f"in blocks of {length}, aligned to {bits} bits"] * (length > 2 or bits < 23)
    elif unit.accumulator != "f32":
        return [*said, f"sums in {unit.accumulator}"]
    casts = (cast for cast in (unit.activations, unit.weights, unit.outputs) if cast)
    # After a cast to f16, little is left to tell a cast to tf32 from it.
    casts = (cast for cast in casts if cast.to != "tf32" or not unit.outputs)
    return said + [f"rounded to {to}{' toward zero' * truncates}" for to, truncates in casts]
