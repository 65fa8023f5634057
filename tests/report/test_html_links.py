"""Moving about the HTML report. Browsers differ in links, Back and Copy, so those run in two."""

import pytest

import opgauge
from tests.support.firefox import find_firefox, firefox
from tests.support.made_up import report, result
from tests.support.prerequisites import missing
from tests.support.tabs import ChromiumTab, FirefoxTab

OPEN, CURRENT = "#detail h3", ".entry[aria-current]"
RERUN = "opgauge run --ops op2 --cases 'a b*' --engine mine"
IN_ONE_BROWSER = pytest.mark.parametrize("any_tab", ["chromium"], indirect=True)


@pytest.fixture(scope="module")
def address(tmp_path_factory, run):
    """Of a page several screens long: case0 to case59 under two engines, in this order."""
    charts = {"profile": run.results[-1].profile, "rerun": RERUN}
    results = [
        result(f"case{n}", verdict, *causes, engine=engine, package=f"op{n % 12}_float", **charts)
        for engine, verdict, *causes in [("mine", "fail", "tail"), ("theirs", "pass")]
        for n in range(60)
    ]
    path = tmp_path_factory.mktemp("links") / "a report.html"
    opgauge.write_html(report(*results), path)
    return path.as_uri()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def any_tab(request):
    if request.param == "chromium":
        yield ChromiumTab(request.getfixturevalue("page"))
    else:
        if not find_firefox():
            missing("firefox-esr")
        with firefox() as driver:
            yield FirefoxTab(driver)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Another file. To come from about:blank would cost the browser a new process each time."""
    path = tmp_path_factory.mktemp("links") / "elsewhere.html"
    path.write_text("<!doctype html>")
    return path.as_uri()


@pytest.fixture
def tab(any_tab, address, elsewhere):
    any_tab.open(elsewhere)
    any_tab.open(address)
    any_tab.shows(OPEN, "case0")
    return any_tab


def test_back_undoes_one_step_at_a_time_and_only_then_leaves(tab, elsewhere):
    tab.click(".entry:nth-child(3)")
    for _ in range(3):  # a walk is one step
        tab.press("ArrowDown")
    tab.shows(OPEN, "case5")
    tab.back()
    tab.shows(OPEN, "case2")
    tab.forward()
    tab.shows(OPEN, "case5")
    tab.click("#search")
    tab.type("case4")  # and so is a word
    tab.shows(OPEN, "case4")
    for method in ("case5", "case2", "case0"):
        tab.back()
        tab.shows(OPEN, method)
    tab.back()
    tab.until("location.href", elsewhere)


def test_back_returns_to_the_cell_that_was_chosen(tab):
    cell = "[data-focus='op9_float mine']"
    tab.click(cell)
    tab.has_in_sight(OPEN)
    tab.back()
    tab.has_in_sight(cell)
    tab.until("document.activeElement.dataset.focus", "op9_float mine")


def test_links_and_commands_are_copied_and_a_link_shows_its_method(tab, address, elsewhere):
    tab.click(".chip.fail")
    tab.click(".entry:nth-child(3)")
    tab.click(".command .copy")
    tab.shows(".command .copy", "Copied")
    assert tab.clipboard() == RERUN
    tab.click("#detail header .copy")
    tab.shows("#detail header .copy", "Copied")
    link = tab.clipboard()
    assert link == f"{address}#verdicts=fail&method=mine%2Fop2_float%2Fcase2"
    tab.click("#clear")
    tab.click(".entry:nth-child(2)")
    for _ in range(2):  # the second time, it is the address that the tab already has
        tab.value("scrollTo(0, 0)")
        tab.open(link)
        tab.shows(OPEN, "case2")
        tab.has_in_sight(OPEN)
    tab.open(elsewhere)
    tab.open(link)
    tab.shows("#scope [role=status]", "60 results")
    tab.has_in_sight(OPEN)
    tab.open(f"{address}#engine=theirs")
    tab.has_in_sight("h1")
    tab.click("#tools .copy")
    tab.shows("#tools .copy", "Copied")
    assert tab.clipboard() == f"{address}#engine=theirs"


def test_a_link_to_what_the_file_lacks_says_so_and_shows_nothing_in_its_place(tab, address):
    for fragment, lacking in [
        ("engine=gone", "no engine “gone”"),
        ("column=gone&package=lost", "no engine “gone” and no package “lost”"),
        ("method=gone/op2_float/case2", "no method “gone/op2_float/case2”"),
    ]:
        tab.open(f"{address}#{fragment}")
        tab.shows("#notice b", f"This report has {lacking}. ")
        tab.has_in_sight("#notice")
        assert tab.value(f"document.querySelector('{OPEN}, {CURRENT}')") is None
    tab.click("#notice .chip")  # the same method under an engine that it has
    tab.shows(OPEN, "case2")
    tab.until("document.getElementById('notice').hidden")
    tab.open(f"{address}#verdicts=fail&method=theirs/op3_float/case3")  # it has since been mended
    tab.shows(OPEN, "case3")
    tab.has_in_sight("#notice")
    tab.has_in_sight(OPEN)


@IN_ONE_BROWSER
def test_a_filter_keeps_the_open_method_and_typing_moves_nothing(tab):
    tab.click("[data-focus='op11_float mine']")
    tab.click(".entry:nth-child(2)")
    tab.shows(OPEN, "case23")
    top = "Math.round(document.getElementById('methods').getBoundingClientRect().top)"
    before = tab.value(top)
    tab.click("#search")
    for typed, method in [("op11 c", "case23"), ("ase4", "case47"), ("x", None)]:
        tab.type(typed)
        tab.shows(OPEN, method)
        assert abs(tab.value(top) - before) <= 2
    tab.click("#clear")
    tab.value("scrollTo(0, 30)")
    tab.type("op1 nothing")
    assert tab.value("scrollY") == 30


@IN_ONE_BROWSER
def test_the_keyboard_keeps_its_place_in_sight(tab):
    tab.click("nav a[href='#methods']")
    tab.until("document.activeElement.id", "methods")
    tab.press("Tab")
    for key, method in [("PageDown", "case10"), ("PageDown", "case20"), ("End", "case59")]:
        tab.press(key)
        tab.shows(OPEN, method)
        tab.has_in_sight(CURRENT)
        tab.has_in_sight(OPEN)


@IN_ONE_BROWSER
def test_the_theme_outlives_a_reload(tab):
    scheme = "getComputedStyle(document.documentElement).colorScheme"
    tab.click("#theme")
    chosen = tab.value(scheme)
    assert chosen in ("light", "dark")
    tab.reload()
    tab.until(scheme, chosen)
