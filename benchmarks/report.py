"""The HTML report's size and speed with 5,000 methods: `python -m benchmarks.report`."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import opgauge
from opgauge.judge.profile import EDGES, MAX_CELLS
from opgauge.report.text import table
from opgauge.results import Accuracy, Element, Finding, Profile, Statistics

METHODS = 5000
QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


def find_chromium() -> str | None:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_BROWSER)


def hardest_report(count: int = METHODS) -> opgauge.Report:
    """Every method fails, with a heat map of the largest size that is all noise."""
    rng, causes = np.random.default_rng(0), list(opgauge.causes().values())
    digits = np.frombuffer(b"0123456789abcdefghijk", np.uint8)

    def result(number: int) -> opgauge.Result:
        cause, values = causes[number % len(causes)], rng.standard_normal(16).tolist()
        short = [float(f"{abs(value):.4g}") for value in values]
        levels = digits[rng.integers(0, len(EDGES) + 1, (16, MAX_CELLS // 16))]
        package, method = f"op{number % 101}_scheme{number % 3}", f"case{number}_f32"
        profile = Profile(
            output=0,
            dtype="f32",
            shape=(64, 512),
            calls=8,
            peak=1e3 * short[8],
            histogram=tuple(rng.integers(0, 9999, len(EDGES) + 1).tolist()),
            heat_map=tuple(row.tobytes().decode() for row in levels),
            cell=(4, 8),
            engine=Statistics(*short[:4], 0),
            golden=Statistics(*short[4:8], 0),
        )
        return opgauge.Result(
            engine=f"engine{number % 4}",
            package=package,
            method=method,
            verdict="fail",
            rule="bound",
            causes=(Finding(cause.id, cause.kind, cause.variants[0].text),),
            message=f"{number} of 262144 outputs are outside the bound, by up to {short[8]} times",
            outside=number,
            worst=Element(f"samples[{number}].calls[0].out[0]", (3, number % 512), *values[9:14]),
            accuracy=Accuracy(values[14], values[15], False),
            rerun=f"opgauge check packages/{package}.ptn --engine engine --methods {method}",
            profile=profile,
        )

    return opgauge.Report(tuple(map(result, range(count))))


def real_report(folder: Path) -> opgauge.Report:
    """The linear methods under a noisy kernel, under new names until there are enough."""
    opgauge.generate(folder, ops=["linear"], schemes=["float", "int4wo_g32", "8da4w_g32"])
    options = {"name": "faint-noise"}
    report = opgauge.check(folder, engine="benchmarks.kernels:engine", engine_options=options)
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
