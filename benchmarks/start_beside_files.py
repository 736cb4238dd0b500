"""Whether an attempt starts as quickly beside 100,000 files as beside 10.

python benchmarks/start_beside_files.py
"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

import torchwhen


def seconds(folder):
    os.chdir(folder)
    started = time.perf_counter()
    (cell,) = torchwhen.matrix("it.py", releases="1.13.1", bisect=False, fresh=True).cells
    assert cell.outcome == "pass", cell.detail
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as top:
        times = {count: [] for count in (10, 100_000)}
        for count in times:
            (data := Path(top, str(count), "data")).mkdir(parents=True)
            for number in range(count):
                (data / str(number)).touch()
            (data.parent / "it.py").write_text("open('data/1', 'w').close()\n")
        for _ in range(11):
            for count, seen in times.items():
                seen.append(seconds(Path(top, str(count))))
    for count, seen in times.items():
        print(f"Beside {count} files: {median(seen):.3f} s")


if __name__ == "__main__":
    main()
