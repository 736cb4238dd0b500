"""The action's main step: its inputs, which are in the environment, become one command."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.common.report_files import DATA
from torchwhen.common.text import printable
from torchwhen.report.markdown import matrix_markdown
from torchwhen.report.publish import load

FOLDER, OUT = Path(os.environ["FOLDER"]), Path(os.environ["OUT"])
BASELINE = FOLDER / "baseline.json"
FINISHED = (0, 5)  # the exit statuses of a run in which something ran
NOTHING_RAN = 3


def arguments() -> list[str]:
    shard, merge = os.environ["SHARD"], os.environ["MERGE"].lower()
    if merge not in ("true", "false"):
        raise BadInput(f"`merge` takes true or false, not {merge!r}.")
    if shard and (merge == "true" or os.environ["FAIL_ON"] or os.environ["README"]):
        raise BadInput("`merge`, `fail-on` and `readme` belong in the job that merges the shards.")
    try:
        own = shlex.split(os.environ["ARGS"])
    except ValueError as error:
        raise BadInput(f"Cannot read `args`: {error}.") from None
    options = {
        "out": OUT,
        "shard": shard,
        "baseline": "" if shard else BASELINE,
        "fail-on": os.environ["FAIL_ON"],
        "readme": os.environ["README"],
        "releases": "" if merge == "true" else os.environ["RELEASES"],
    }
    # Before the user's own, which may end in `-- COMMAND`.
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    if merge == "false":
        return ["matrix", *flags, *own]
    # A lone artifact is unpacked without a folder of its own.
    if shards := sorted(map(str, (FOLDER / "shards").rglob(DATA))):
        return ["report", *flags, *shards]
    raise BadInput("No shard left any data. Their logs say why; they need this job's `name`.")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def main() -> int:
    os.environ["TORCHWHEN_CACHE"] = os.environ.get("TORCHWHEN_CACHE") or str(FOLDER / "cache")
    FOLDER.mkdir(parents=True, exist_ok=True)
    earlier = modified(OUT / DATA)  # a committed report must not pass for this run's
    status = subprocess.call([Path(sys.executable).with_name("torchwhen"), *arguments()])
    if status not in (*FINISHED, NOTHING_RAN) or modified(OUT / DATA) == earlier:
        return status
    append("GITHUB_OUTPUT", f"report={OUT}\n")
    if not os.environ["SHARD"]:
        # A summary cannot show the plots, which are files beside the page.
        append("GITHUB_STEP_SUMMARY", matrix_markdown(load(OUT), plots=False))
        if status in FINISHED:
            shutil.copyfile(OUT / DATA, BASELINE)
            append("GITHUB_OUTPUT", "baseline=true\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BadInput as error:
        print(f"torchwhen: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
