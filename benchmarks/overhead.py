"""What torchwhen adds to a script's own runs, once its environments are cached.

python benchmarks/overhead.py CASE GOOD BAD [--jobs N]

The bare runs are the attempts that the verdict lists, made one after another by plain `python` in
the same environments.
"""

import argparse
import json
import subprocess
import sys
import time

from torchwhen.common import shipped
from torchwhen.common.files import cache_root
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.provider import Provider
from torchwhen.envs.uv import Uv
from torchwhen.model.needs import Needs
from torchwhen.model.options import Options
from torchwhen.progress import Progress
from torchwhen.releases.configuration import load_config
from torchwhen.workflows.session import open_session


def timed(command, **options):
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, **options)
    return time.perf_counter() - started, done.stdout


def bare_seconds(case, cells):
    script, root, total = next(shipped.CASES.rglob(f"{case}.py")), cache_root(), 0.0
    cache = LayerCache(root)
    provider = Provider(root, load_config(), cache, Uv("", offline=True), Progress())
    with open_session(Options(), Progress()) as session:
        for cell in cells:
            recipe = provider.recipe(session.catalogs.of().find(cell["release"]), Needs())
            with provider.open(recipe) as environment, cache.work_folder() as work:
                venv = environment.venv(work / "venv")
                for _ in range(cell["attempts"]):
                    total += timed([venv.python, script], env=venv.variables)[0]
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("case", "good", "bad"):
        parser.add_argument(name)
    parser.add_argument("--jobs", nargs=1, default=[])
    options = parser.parse_args()
    command = [sys.executable, "-m", "torchwhen", "bisect", options.case, "--json"]
    command += [
        "--good",
        options.good,
        "--bad",
        options.bad,
        *(f"--jobs={n}" for n in options.jobs),
    ]
    timed(command)  # builds what is not cached
    cached, verdict = timed([*command, "--fresh"])
    bare = bare_seconds(options.case, json.loads(verdict)["cells"])
    print(f"{cached:.1f} s against {bare:.1f} s bare: {cached / bare:.2f}x")
    print(f"Repeated: {timed(command)[0]:.2f} s")


if __name__ == "__main__":
    main()
