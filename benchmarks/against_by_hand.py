"""A cold bisect by torchwhen, and by hand with uv, side by side.

python benchmarks/against_by_hand.py [CASE ...] [--runs 3] [--megabits 100]

By hand is a binary search that runs both ends and then one release a step: `uv venv`,
`uv pip install torch==V numpy`, run, delete the environment. It has one empty uv cache for the
whole search, and is given the Python and the numpy that each release needs. Both start with their
Pythons installed. Disk is the most that the file system's use rose, so leave the machine alone.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from slow_link import slow_link
from torchwhen.common import shipped

SEARCHES = {  # good, bad
    "deep_graph": ("2.16.0", "1.0.0"),
    "error_iterated_rows_after_update": ("1.0.0", "2.16.0"),
    "wrong_attention_window_nan": ("2.0.0", "2.4.0"),
}


def torchwhen(cache, variables, *arguments):
    command = [sys.executable, "-m", "torchwhen", *arguments, "--source=pypi", "--json"]
    variables = variables | {"TORCHWHEN_CACHE": str(cache)}
    return json.loads(subprocess.run(command, env=variables, capture_output=True).stdout)


def with_torchwhen(case, work, variables, ready):
    shutil.copytree(ready / "pythons", work / "pythons", symlinks=True, copy_function=os.link)
    good, bad = SEARCHES[case]
    (change,) = torchwhen(work, variables, "bisect", case, "--good", good, "--bad", bad)["changes"]
    return change["after"]


def by_hand(case, work, variables, ready):
    script = next(shipped.CASES.rglob(f"{case}.py"))
    variables = variables | {"UV_CACHE_DIR": str(work / "uv"), "VIRTUAL_ENV": str(work / "venv")}
    oldest, newest = sorted(map(Version, SEARCHES[case]))
    listed = json.loads((ready / "releases.json").read_text())
    releases = [row for row in listed if oldest <= Version(row["release"]) <= newest]

    def passes(row):
        note = json.loads((ready / "pythons" / f"{row['python']}.json").read_text())
        numpy = "numpy<2" if Version(row["release"]) < Version("2.3") else "numpy"
        for step in (
            ["venv", "--python", ready / "pythons" / note[0], work / "venv"],
            ["pip", "install", f"torch=={row['release']}", numpy],
        ):
            subprocess.run([find_uv_bin(), *step], env=variables, capture_output=True, check=True)
        done = subprocess.run([work / "venv/bin/python", script], capture_output=True)
        shutil.rmtree(work / "venv")
        return done.returncode == 0

    low, high = 0, len(releases) - 1
    at_low = passes(releases[low])
    assert passes(releases[high]) != at_low
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if passes(releases[middle]) == at_low else (low, middle)
    return releases[high]["release"]


@contextmanager
def watching_disk(folder):
    used, done = [shutil.disk_usage(folder).used], threading.Event()

    def watch():
        while not done.wait(0.1):
            used.append(shutil.disk_usage(folder).used)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield used
    finally:
        done.set()


def measure(search, case, variables, ready):
    with tempfile.TemporaryDirectory(dir=ready.parent) as work:
        os.sync()
        with watching_disk(work) as used:
            started = time.perf_counter()
            release = search(case, Path(work), variables, ready)
            seconds = time.perf_counter() - started
    gigabytes = (max(used) - used[0]) / 1e9
    print(
        f"{case}, {search.__name__}: {release} in {seconds:.1f} s, {gigabytes:.2f} GB", flush=True
    )
    return seconds, gigabytes, release


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(SEARCHES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--megabits", type=float, help="go through a proxy held to this speed")
    options = parser.parse_args()
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        ready = Path(folder, "ready")
        torchwhen(ready, variables, "cache", "fetch", "--releases=1.0.0,1.13.0")  # for the Pythons
        listed = torchwhen(ready, variables, "releases")["releases"]
        (ready / "releases.json").write_text(json.dumps([row for row in listed if row["python"]]))
        with slow_link(options.megabits) if options.megabits else nullcontext({}) as proxy:
            for case in options.cases:
                pairs = [
                    [
                        measure(way, case, variables | proxy, ready)
                        for way in (by_hand, with_torchwhen)
                    ]
                    for _ in range(options.runs)
                ]
                assert len({run[2] for pair in pairs for run in pair}) == 1, "the answers differ"
                (slow, large), (quick, small) = (
                    [statistics.median(run[n] for run in runs) for n in (0, 1)]
                    for runs in zip(*pairs, strict=True)
                )
                print(
                    f"| {case} | {slow:.0f} s, {large:.1f} GB | {quick:.0f} s, {small:.1f} GB"
                    f" | {slow / quick:.1f}x | {small / large:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
