"""The HTML report's size and speed with 5,000 methods: `python -m benchmarks.report`."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser

import opgauge
from opgauge.report.text import table
from tests.support.browser import chromium
from tests.support.large_report import METHODS, hardest_report


def real_report(folder: Path) -> opgauge.Report:
    """The linear methods under a noisy kernel, under new names until there are enough."""
    opgauge.generate(folder, ops=["linear"], schemes=["float", "int4wo_g32", "8da4w_g32"])
    options = {"name": "faint-noise"}
    report = opgauge.check(
        folder, engine="tests.support.kernels.linear_tables:engine", engine_options=options
    )
    copies = range(METHODS // len(report.results) + 1)
    results = [replace(r, package=f"{n}_{r.package}") for n in copies for r in report.results]
    return replace(report, results=tuple(results[:METHODS]))


def row(name: str, report: opgauge.Report, path: Path, browser: Browser) -> list[object]:
    page, times = browser.new_page(), [time.perf_counter()]
    steps = [
        lambda: opgauge.write_html(report, path),
        lambda: (page.goto(path.as_uri()), page.wait_for_selector("#detail h3")),
        lambda: page.fill("#search", "f32"),
        lambda: page.locator(".entry").last.dispatch_event("click"),
    ]
    for step in steps:
        step()
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
        times.append(time.perf_counter())
    page.close()
    failing = sum(result.verdict == "fail" for result in report.results)
    size = f"{path.stat().st_size / 1e6:.2f}"
    return [name, len(report.results), failing, size, *(f"{t:.2f}" for t in np.diff(times))]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        reports = {"baseline": hardest_report(10), "noisy kernel": real_report(folder)}
        reports["incompressible"] = hardest_report()
        with chromium() as browser:
            rows = [row(n, r, folder / f"{n}.html", browser) for n, r in reports.items()]
    header = ["report", "methods", "fail", "MB", "write, s", "load, s", "filter, s", "open, s"]
    print("\n".join(table([header, *rows])))


if __name__ == "__main__":
    main()
