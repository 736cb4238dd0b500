"""Whether the torch.compile scripts in compiled/ end and print alike on slim and whole builds.

python benchmarks/slim_against_whole.py [RELEASE ...] [--wholes FOLDER]

Each whole install is made in a temporary cache and deleted before the next. With --wholes, their
results are kept in that folder and used again. The exit status is 1 if anything differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = sorted(Path(__file__).with_name("compiled").glob("*.py"))
RELEASES = ["2.0.1", "2.4.1", "2.7.1", "latest"]
COMPARED = ("outcome", "detail", "stdout")


def cells(release, *options, **variables):
    command = [Path(sys.executable).with_name("torchwhen"), "matrix", *SCRIPTS, "--json"]
    command += ["--releases", release, "--source", "pypi", "--fresh", "--jobs", "1", *options]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, text=True
        )
    return json.loads(done.stdout)["cells"]


def whole_cells(release, kept):
    if not kept.exists():
        with tempfile.TemporaryDirectory() as cache:
            found = cells(release, "--build", "whole", "--timeout", "900", TORCHWHEN_CACHE=cache)
        kept.write_text(json.dumps(found))
    return json.loads(kept.read_text())


def count_differences(release, wholes):
    count = 0
    for whole, slim in zip(whole_cells(release, wholes / release), cells(release), strict=True):
        differing = [field for field in COMPARED if slim[field] != whole[field]]
        if [(cell["setup"] or {}).get("build") for cell in (slim, whole)] != ["slim", "whole"]:
            differing.append("setup")
        print(slim["release"], slim["case"], slim["outcome"], "DIFFERS" if differing else "same")
        for field in differing:
            print(f"  slim {field}: {slim[field]!r}\n  whole {field}: {whole[field]!r}")
        count += bool(differing)
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=RELEASES)
    parser.add_argument("--wholes", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        wholes = arguments.wholes or Path(folder)
        wholes.mkdir(parents=True, exist_ok=True)
        return min(1, sum(count_differences(release, wholes) for release in arguments.releases))


if __name__ == "__main__":
    sys.exit(main())
