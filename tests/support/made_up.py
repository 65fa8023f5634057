"""Results that no engine gave, for the tests of what is done with them."""

import opgauge
from opgauge.results import Finding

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


def hostile_report():
    """With HOSTILE in every place that a package or an engine can put text."""
    texts = dict.fromkeys(["engine", "package", "message", "note", "rerun", "fallback"], HOSTILE)
    failing = result(HOSTILE, "fail", details=(HOSTILE,), **texts)
    return report(failing, result("b", "error", **texts), engines={HOSTILE: {HOSTILE: HOSTILE}})
