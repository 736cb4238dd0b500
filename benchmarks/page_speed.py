"""How long a large page takes to write, and how soon it can be used in Chromium.

    python benchmarks/page_speed.py [--rows N ...] [--loads N]

The data is made up: pytest node ids on 56 releases, of which one row in twenty fails somewhere.
Every cell has a command of its own. "Usable" runs from the start of navigation, in a new tab,
until the grid has been scrolled to, a cell clicked, and its evidence painted. On a busy machine,
read the CPU time beside it, which adds up all of the browser's processes.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Browser

import chromium
from torchwhen.model.results import CaseInfo, Cell, Change, Finding, Matrix, Setup
from torchwhen.report.html import matrix_html

RELEASES = [f"2.{minor}.{patch}" for minor in range(28) for patch in range(2)]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def made_up(rows: int) -> Matrix:
    chance = random.Random(0)
    names = [
        f"tests/nn/test_layers_{n // 50}.py::TestLayers::test_backward_matches[float32-{n}]"
        for n in range(rows)
    ]
    cells, findings = [], []
    for name in names:
        broken = chance.randrange(1, len(RELEASES)) if chance.random() < 0.05 else len(RELEASES)
        cells += [_cell(name, release, n >= broken) for n, release in enumerate(RELEASES)]
        findings.append(_finding(name, RELEASES[broken - 1 : broken + 1]))
    return Matrix(
        date="2027-01-04",
        host="a made-up host",
        releases=RELEASES,
        devices=["cpu"],
        cases=[CaseInfo(name=name) for name in names],
        findings=findings,
        cells=cells,
    )


def _cell(name: str, release: str, fails: bool) -> Cell:
    wheel = f"torch-{release}-cp311-cp311-manylinux_2_28_x86_64.whl"
    failure = {"detail": "AssertionError at line 7", "stdout": f"{name} {release}\n" * 20}
    return Cell(
        case=name,
        release=release,
        device="cpu",
        outcome="wrong" if fails else "pass",
        attempts=1,
        matching=1,
        date="2027-01-04T12:00:00+00:00",
        setup=Setup(
            build="slim", wheel=wheel, source="pypi", python="3.11", dependencies={}, host="made up"
        ),
        command=f"torchwhen run --release {release} -- pytest '{name}'",
        **(failure if fails else {}),
    )


def _finding(name: str, sides: list[str]) -> Finding:
    common = {"case": name, "device": "cpu", "metric": "outcome"}
    if len(sides) < 2:
        return Finding(**common, status="no-change", summary="Passes on 56 releases.")
    change = Change(kind="introduced", before=sides[0], after=sides[1])
    return Finding(**common, status="found", summary="It fails.", changes=[change])


def browsers_cpu() -> float:
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def visit(browser: Browser, path: Path) -> list[float]:
    """Seconds until it is usable, and their CPU time; then for a search, a filter and a jump."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.wait_for_timeout(3000)  # a new window is busy with its own start-up for a while

        def timed(*steps) -> float:
            start = time.perf_counter()
            for step in steps:
                step()
            page.evaluate(PAINTED)
            return time.perf_counter() - start

        # Playwright's own selectors walk the whole document, which would be timed too.
        def click_a_cell() -> None:
            x, y = page.evaluate("""() => {
                const cell = document.querySelector(".grid td:last-child");
                cell.scrollIntoView({block: "center"});
                const box = cell.getBoundingClientRect();
                return [box.x + 5, box.y + 5];
            }""")
            page.evaluate(PAINTED)
            page.mouse.click(x, y)

        def enter(field: str, value: str) -> None:
            page.evaluate(
                """([id, value]) => Object.assign(document.getElementById(id), {value})
                    .dispatchEvent(new Event("input", {bubbles: true}))""",
                [field, value],
            )

        before = browsers_cpu()
        usable = timed(lambda: page.goto(path.as_uri()), click_a_cell)
        cpu = browsers_cpu() - before
        assert "torchwhen run" in page.evaluate("document.querySelector('dialog[open]').innerText")
        page.keyboard.press("Escape")
        jump = timed(lambda: page.keyboard.press("Control+End"))
        search = timed(lambda: enter("search", "layers_1"))
        enter("search", "")
        return [usable, cpu, search, timed(lambda: enter("show", "failing")), jump]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[250, 1000, 4000])
    parser.add_argument("--loads", type=int, default=5)
    options = parser.parse_args()
    print("| Rows | Write, CPU | Size | Usable | Its CPU | Search | Filter | Jump | Load |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder, chromium.launch() as browser:
        for rows in options.rows:
            matrix, path = made_up(rows), Path(folder, "matrix.html")
            start = time.process_time()
            path.write_text(matrix_html(matrix, {}), encoding="utf-8")
            written = f"{time.process_time() - start:.2f} s | {path.stat().st_size / 1e6:.1f} MB"
            visits = [visit(browser, path) for _ in range(options.loads)]
            times = (f"{median(t):.2f} s (worst {max(t):.2f})" for t in zip(*visits, strict=True))
            print(f"| {rows} | {written} | {' | '.join(times)} | {os.getloadavg()[0]:.1f} |")


if __name__ == "__main__":
    main()
