"""The HTML report, in a real browser."""

import re
from dataclasses import replace

from playwright.sync_api import expect

import opgauge
from opgauge.report import html
from opgauge.results import ArithmeticUse
from tests.support.large_report import hardest_report
from tests.support.made_up import hostile_report, in_node, report, result, unsure

# The luminance of each of some elements' CSS colours, by way of a canvas.
LUMINANCE = """(elements, property) => elements.map((element) => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.fillStyle = getComputedStyle(element)[property];
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => (c / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
})"""


def test_it_opens_on_causes_above_a_matrix_and_names_the_environment(visit, run):
    page = visit(run)
    expect(page.locator("h1")).to_contain_text("Failed")
    expect(page.locator(".card .title b")).to_have_text(["tail", "divides"])
    expect(page.locator(".card").last).to_contain_text("as ONNX specifies")
    expect(page.locator("#matrix thead th")).to_have_text(["Op and scheme", "theirs", "mine"])
    expect(page.locator("#matrix tbody tr").first.locator("> *")).to_have_text(
        ["linear float", "⊘1 ✓1", "✕1"], use_inner_text=True
    )
    causes, matrix = (page.locator(name).bounding_box()["y"] for name in ("#causes", "#matrix"))
    assert causes < matrix < page.viewport_size["height"] - 200
    expect(page.locator("#layers tbody th")).to_have_text(["body", "head"])
    for fact in ("avx2 fma", "Mali-G78", "2.15.0", "0.1.0"):
        expect(page.locator("#environment")).to_contain_text(fact)


def test_a_cell_opens_a_method_whose_heat_map_shows_the_tail(visit, run):
    page = visit(run)
    page.get_by_role("button", name="linear_float under mine: 1 fail").click()
    detail = page.locator("#detail")
    expect(detail.locator("h3")).to_be_in_viewport()
    for text in (
        opgauge.causes()["tail"].fix,
        "opgauge check a.ptn",
        "412 instructions",
        "eager PyTorch",
    ):
        expect(detail).to_contain_text(text)
    slashes = re.findall(r"M(\d+)\.2 (\d+)", detail.locator(".marks").get_attribute("d"))
    assert sorted(slashes) == [(str(x), str(y)) for x in (40, 41, 42) for y in range(8)]
    assert sum(map(int, detail.locator(".bin.outside .n").all_inner_texts())) == 24
    detail.locator(".map").hover(
        position={"x": detail.locator(".map").bounding_box()["width"] - 3, "y": 3}
    )
    expect(detail.locator(".heat figcaption")).to_contain_text("Row 0, column 42: ")
    detail.get_by_role("button", name="theirs").click()
    page.reload()  # the address holds the view
    expect(detail.locator(".verdict")).to_contain_text("pass")
    page.go_back()
    expect(detail.locator(".verdict")).to_contain_text("fail")


def test_filters_narrow_the_whole_page_and_the_keyboard_walks_the_list(visit, run):
    page = visit(run)
    entries = page.locator(".entry b")
    page.fill("#search", "f16")
    expect(entries).to_have_text(["ties_f16"])
    expect(page.locator(".card, #matrix tbody tr")).to_have_count(2)
    page.fill("#search", "(no such thing")
    expect(page.locator("#detail")).to_have_text("No method matches.")
    page.click("#clear")
    page.select_option("#tag", "known")
    expect(entries).to_have_text(["ties_f16"])
    page.click("#clear")
    page.select_option("#engine", "theirs")
    expect(entries).to_have_text(["odd_bf16", "odd_f32"])
    page.locator(".entry").first.press("ArrowDown")
    expect(page.locator("#detail h3")).to_have_text("odd_f32")
    page.click(".chip.unsupported")
    expect(entries).to_have_text(["odd_bf16"])


def test_it_reads_in_light_in_dark_in_grey_and_on_a_phone(visit, run):
    page = visit(run)

    def contrast(selector, style, against):
        shades = page.locator(selector).evaluate_all(LUMINANCE, style)
        return min((max(a, b) + 0.05) / (min(a, b) + 0.05) for a in shades for b in against)

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        panel = page.locator(".explorer").evaluate_all(LUMINANCE, "backgroundColor")
        assert (panel[0] > 0.5) == (scheme == "light")
        assert contrast("h3, .quiet, .counts span, .kind, .badge", "color", panel) >= 4.5
        inside = page.locator(".bin:not(.outside) .swatch").evaluate_all(
            LUMINANCE, "backgroundColor"
        )
        assert contrast(".outside .swatch", "backgroundColor", inside) >= 1.5
    page.click("#theme")
    assert page.locator("body").evaluate_all(LUMINANCE, "backgroundColor")[0] > 0.5
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_shows_what_is_inconclusive_and_what_a_pass_rests_on(visit):
    passes = result("copy", resolution=0.0), result("sum", resolution=0.02)
    page = visit(report(unsure("far", resolution=float("inf")), *passes))
    expect(page.locator("#outcome")).to_contain_text("median 0.01, coarsest 0.02")
    expect(page.locator(".cell")).to_contain_text("?1✓2")
    expect(page.locator(".card.inconclusive")).to_contain_text("wider than its outputs")
    expect(page.locator("#detail")).to_contain_text("An error of any size could pass")
    page.click(".chip.pass")
    expect(page.locator(".entry b")).to_have_text(["copy", "sum"])
    expect(page.locator("#detail")).to_contain_text("0. The outputs must be equal")


def test_a_failure_has_its_node_its_inputs_and_positions_in_real_axes(visit, run):
    profile = replace(run.results[-1].profile, shape=(2, 4, 43))
    page = visit(report(in_node("up", "a", profile=profile), in_node("down", "b")))
    expect(page.locator(".card .node")).to_have_text(["in node up", "in node down"])
    detail = page.locator("#detail")
    for text in ("In node up, it drops", "int8[17, 64]; M = 2, N = 17, K = 64", "at [1, 0, 16]"):
        expect(detail).to_contain_text(text)
    expect(detail.get_by_role("row", name="Input 0")).to_contain_text("-0.75")
    height = detail.locator(".map").bounding_box()["height"]
    detail.locator(".map").hover(position={"x": 3, "y": height - 3})
    expect(detail.locator(".heat figcaption")).to_contain_text("Row [1, 3, :], column 0: ")


def test_a_failure_that_has_outgrown_its_ceiling_says_so(visit):
    grown = result("a", "fail", outgrown="its RMS error is 0.049")
    page = visit(report(grown, result("b", "fail")))
    page.select_option("#tag", "outgrown")
    expect(page.locator(".entry b")).to_have_text(["a"])
    expect(page.locator("#detail")).to_contain_text("its RMS error is 0.049")


def test_names_and_messages_stay_text(visit):
    page = visit(hostile_report())
    text = "</script><img src=x onerror=alert(1)>]]>&amp; \"'$index [b]\\x1b[2J\\x00\\u202e\\ud800"
    for place in ("#detail h3", "#detail code", "#matrix thead", ".card", "#environment dd"):
        expect(page.locator(place).first).to_contain_text(text)
    page.locator(".cell").click()
    page.reload()
    expect(page.locator(".entry")).to_have_count(2)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


def test_without_scripts_it_shows_the_summary(browser, tmp_path):
    opgauge.write_html(hostile_report(), tmp_path / "r.html")
    page = browser.new_page(java_script_enabled=False)
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("pre").startswith("FAIL </script><img src=x")
    assert page.locator("img").count() == 0
    page.close()


def test_an_empty_shard_has_a_page(visit):
    expect(visit(report(partial=True)).locator("#detail")).to_have_text("No method matches.")


def test_5000_failures_with_noise_for_heat_maps_stay_under_5_mb(visit, tmp_path):
    page = visit(hardest_report())
    assert (tmp_path / "r.html").stat().st_size < 5e6
    expect(page.locator("#scope")).to_contain_text("5,000 results")
    assert page.locator("*").count() < 5000  # it draws what is in sight, not every method
    page.fill("#search", "case4999_")
    expect(page.locator("#detail h3")).to_have_text("case4999_f32")
    expect(page.locator("#detail .map")).to_be_visible()


def test_a_heat_map_that_must_shrink_keeps_its_tail(visit, run, monkeypatch):
    monkeypatch.setattr(html, "BUDGET", 0)
    page = visit(run)
    expect(page.locator(".heat figcaption")).to_contain_text("worst of 2 rows × 4 columns")  # noqa: RUF001
    slashes = re.findall(r"M(\d+)\.2 (\d+)", page.locator(".marks").get_attribute("d"))
    assert sorted(slashes) == [("10", str(y)) for y in range(4)]


def test_the_cost_of_an_arithmetic_is_shown(visit):
    use = ArithmeticUse("npu", ("linear: operands rounded to bf16",), cost_db=48.0)
    page = visit(report(result("odd_f32", arithmetic=use)))
    expect(page.locator("#outcome")).to_contain_text("npu costs accuracy: median 48 dB")
    expect(page.locator("#costs td")).to_have_text(["1", "48 dB", "48 dB"])
    page.get_by_role("button", name="linear: operands rounded to bf16").click()
    expect(page.locator("#detail h3")).to_be_in_viewport()
    for text in ("Arithmetic npu", "operands rounded to bf16", "48 dB: 250 times as far"):
        expect(page.locator("#detail")).to_contain_text(text)
