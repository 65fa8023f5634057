"""A browser for the HTML report, and a run to show in it."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import opgauge
from opgauge.results import Expected, LayerCost, Origin
from tests.support.browser import chromium, find_chromium
from tests.support.helpers import edited, judge, linear_package
from tests.support.made_up import report, result
from tests.support.prerequisites import missing


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        missing("chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def page(browser):
    """One for many tests, since each new page costs a process."""
    return browser.new_page(offline=True)


@pytest.fixture
def visit(page, tmp_path):
    """Opens a report offline. The page must ask for nothing, and log nothing."""
    path, events = tmp_path / "r.html", []
    listeners = dict.fromkeys(
        ["console", "pageerror", "dialog"], lambda event: events.append(event)
    )
    listeners["request"] = lambda asked: asked.url.startswith(path.as_uri()) or events.append(asked)
    for kind, listener in listeners.items():
        page.on(kind, listener)

    def open_report(run, width=1280):
        opgauge.write_html(run, path)
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(path.as_uri())
        expect(page.locator("h1")).to_be_visible(timeout=30_000)
        return page

    yield open_report
    page.evaluate("localStorage.clear()")
    for kind, listener in listeners.items():
        page.remove_listener(kind, listener)
    assert events == []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """With one judged method, whose last three columns are zero."""
    x, weight = np.random.default_rng(0).standard_normal((2, 43, 32), np.float32)
    path = tmp_path_factory.mktemp("html") / "linear_float.ptn"
    linear_package(path, x[:8], weight, name="odd_f32")
    [tail] = judge(path, edited(lambda y: y * (np.arange(43) < 40))).values()
    known = Expected(True, "as ONNX specifies", "known.toml:3")
    return report(
        result("odd_f32", engine="theirs"),
        result("odd_bf16", "unsupported", message="no bf16", engine="theirs"),
        result("ties_f16", "differs", "divides", package="quantize_float", expected=known),
        replace(tail, engine="mine", rerun="opgauge check a.ptn", note="412 instructions"),
        engines={"mine": {"cpu_features": "avx2 fma", "gpu": "Mali-G78"}},
        packages={"linear_float": Origin("linear", "float", {"torch": "2.15.0"})},
        versions={"opgauge": "0.1.0"},
        layers=tuple(
            LayerCost("linear_float", "odd_f32", "net", name, "Linear", "float", "f32", *decibels)
            for name, *decibels in [("head", 40.0, None), ("body", 136.0, 21.5)]
        ),
    )
