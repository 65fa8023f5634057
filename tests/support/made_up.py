"""Results that no engine gave, for the tests of what is done with them."""

import opgauge
from opgauge.results import ArithmeticUse, Element, Finding

HOSTILE = "</script><img src=x onerror=alert(1)>]]>&amp; \"'$index [b]\x1b[2J\x00\u202e\ud800"


def result(method, verdict="pass", *cause_ids, engine="mine", package="linear_float", **fields):
    found = [Finding(name, opgauge.causes()[name].kind, f"does {name}") for name in cause_ids]
    return opgauge.Result(
        engine=engine,
        package=package,
        method=method,
        verdict=verdict,
        causes=tuple(found),
        **fields,
    )


def report(*results, **fields):
    return opgauge.Report(results, **fields)


def unsure(method, **fields):
    reason = f"the bound of {method} is wider than its outputs"
    return result(method, "inconclusive", **{"message": reason, "resolution": 3.0, **fields})


def in_node(node, method="chain_f32", **fields):
    """A failure with everything that the judge can say of where it lies."""
    return opgauge.Result(
        engine="mine",
        package="linear_float",
        method=method,
        verdict="fail",
        causes=(Finding("tail", "fault", "drops the tail", node),),
        message="3 of 34 outputs are outside the bound",
        inputs=("f32[2, 1, 64]", "int8[17, 64]"),
        sizes={"M": 2, "N": 17, "K": 64},
        worst=Element("out[0]", (1, 0, 16), 0.0, 2.5, None, None, None, inputs=(-0.75, 4.0)),
        **fields,
    )


def hostile_report():
    """With HOSTILE in every place that a package or an engine can put text."""
    texts = dict.fromkeys(["engine", "package", "message", "note", "rerun", "fallback"], HOSTILE)
    allowed = (Finding("divides", "convention", HOSTILE, HOSTILE),)
    places = {"inputs": (HOSTILE,), "sizes": {HOSTILE: 1}, "allowed": allowed}
    places["arithmetic"] = ArithmeticUse(HOSTILE, (HOSTILE,), cost_db=3.0)
    failing = result(HOSTILE, "fail", details=(HOSTILE,), **places, **texts)
    return report(failing, result("b", "error", **texts), engines={HOSTILE: {HOSTILE: HOSTILE}})
