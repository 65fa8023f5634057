import re

import pytest

import opgauge
from opgauge.results import Shard, Tally
from tests.support.made_up import hostile_report, report, result


def shard(number, *results, selection="abc", **fields):
    return report(*results, shards=(Shard("mine", number, 2, selection),), partial=True, **fields)


def test_a_merge_passes_only_with_every_shard_of_one_selection():
    first, second = shard(1, result("a")), shard(2, result("b", "unsupported"))
    assert (first.passed(), second.passed()) == (True, True)
    assert opgauge.merge([first, second]).passed()
    assert opgauge.merge([opgauge.merge(first), second]).passed()
    assert opgauge.merge([first, first]).gaps() == [
        "mine has only shard 1 of 2 for the selection abc"
    ]
    assert not opgauge.merge([first, shard(2, result("b"), selection="other")]).passed()
    assert opgauge.merge([shard(1), second]).gaps() == ["mine ran no method"]


def test_a_merge_keeps_the_seed_that_its_hunts_share():
    def hunt(seed):
        return report(trials=9, seed=seed, tallies=(Tally("mine", "gelu", "float", 9, 0, 0),))

    beside_a_check = opgauge.merge([hunt(7), report(result("a"))])
    assert (beside_a_check.seed, beside_a_check.trials) == (7, None)
    assert opgauge.merge([beside_a_check, hunt(7)]).seed == 7
    assert opgauge.merge([beside_a_check, hunt(8)]).seed is None


def test_a_merge_names_every_machine_and_counts_a_repeated_result_once():
    runs = [
        shard(n, result("a"), engines={"mine": {"cpu": cpu, "version": "1"}})
        for n, cpu in enumerate(["M4", "M55"], 1)
    ]
    merged = opgauge.merge(runs)
    assert (len(merged.results), merged.engines["mine"]) == (1, {"cpu": "M4 | M55", "version": "1"})
    with pytest.raises(
        opgauge.UsageError, match="report 1 and report 3 disagree on linear_float a"
    ):
        opgauge.merge([*runs, report(result("a", "fail"))])


@pytest.mark.parametrize(
    ("old", "new", "change", "passes", "passes_strictly"),
    [
        ("pass", "pass", None, True, True),
        ("fail tail", "fail tail", None, True, True),
        ("fail tail bias", "fail tail", None, True, True),
        ("fail tail", "pass", "better", True, True),
        ("fail tail", "differs divides", "better", True, True),
        ("fail tail", "unsupported", "better", True, True),
        ("pass", "fail tail", "worse", False, False),
        ("unsupported", "error", "worse", False, False),
        ("pass", "unsupported", "worse", True, False),
        ("pass", "differs divides", "worse", True, False),
        ("fail tail", "fail tail bias", "other", False, False),
        ("fail tail", "fail", "other", False, False),
        ("fail", "error", "other", False, False),
        ("inconclusive", "inconclusive", None, True, True),
        ("pass", "inconclusive", "worse", True, False),
        ("fail tail", "inconclusive", "other", True, False),
        ("inconclusive", "fail tail", "worse", False, False),
        ("inconclusive", "pass", "better", True, True),
    ],
)
def test_against_a_baseline_only_what_is_worse_or_other_fails(
    old, new, change, passes, passes_strictly
):
    before, after = (report(result("a", *text.split()), result("fine")) for text in (old, new))
    compared = opgauge.merge(after, baseline=before)
    assert compared.results[0].before.change == change
    assert (compared.passed(), compared.passed(strict=True)) == (passes, passes_strictly)


def test_a_baseline_shows_what_came_and_went_and_must_have_something_in_common():
    before = report(result("a"), result("old", "fail"))
    compared = opgauge.merge(report(result("a"), result("new", "fail")), baseline=before)
    assert (compared.results[1].before.change, compared.passed()) == ("added", False)
    assert compared.gone == (("mine", "linear_float", "old"),)
    with pytest.raises(opgauge.UsageError, match="in common"):
        opgauge.merge(report(result("a", engine="theirs")), baseline=before)


def test_any_text_survives_json(tmp_path):
    opgauge.write_json(hostile_report(), tmp_path / "r.json")
    assert opgauge.read_json(tmp_path / "r.json") == hostile_report()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: "", "r.json:1:1: it is cut short"),
        (lambda text: text[: text.index('"verdict"')], "it is cut short"),
        (lambda text: "<testsuites/>", "r.json:1:1: it is not JSON"),
        (lambda text: "[" * 100_000, "it is not JSON"),
        (lambda text: "[]", "it holds no opgauge results"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "have version 2"),
        (lambda text: text.replace('"pass"', '"fine"'), "'fine' - at `$.results[0].verdict`"),
        (lambda text: text.replace('"method"', '"name"'), "field `method` - at `$.results[0]`"),
    ],
)
def test_a_damaged_file_is_named_with_the_place(tmp_path, damage, complaint):
    opgauge.write_json(report(result("a")), path := tmp_path / "r.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(opgauge.UsageError, match=re.escape(complaint)):
        opgauge.merge(path)
