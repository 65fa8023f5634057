import json

import opgauge
from opgauge.report.summary import summarize
from opgauge.report.unsupported import reasons
from tests.support.made_up import report, result


def declined(*messages, engine="mine"):
    return [
        result(f"m{n}", "unsupported", message=m, engine=engine) for n, m in enumerate(messages)
    ]


def test_messages_that_differ_in_a_size_or_in_one_word_are_one_reason():
    sizes = "K 67 is not 32 n", "K 1 is not 32 n"
    ops = [f"{op} has no kernel" for op in ("a", "b", "c", "d", "e", "e")]
    found = reasons(
        declined(*sizes, *ops, "no int4", "no int8", "") + declined("f has no kernel", engine="its")
    )
    assert found == [
        ("mine", "a, b, c or 2 others has no kernel", 6),
        ("mine", "K # is not 32 n", 2),
        ("mine", "no int4", 1),
        ("mine", "no int8", 1),
        ("mine", "no reason given", 1),
        ("its", "f has no kernel", 1),
    ]


def test_the_terminal_and_the_json_file_give_the_sums(tmp_path):
    run = report(result("a"), *declined("no shader for gelu", "no shader for relu"))
    lines = [line.text for line in summarize(run, False, None)]
    assert "mine unsupported: no shader for gelu or relu (2 methods)" in lines
    opgauge.write_json(run, tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["unsupported"] == [
        {"engine": "mine", "reason": "no shader for gelu or relu", "methods": 2}
    ]
    assert opgauge.read_json(tmp_path / "r.json") == run
