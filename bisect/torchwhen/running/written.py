"""`run --keep`: the files that a run wrote, before they are thrown away."""

import shutil
from pathlib import Path

from torchwhen.running.staging import Staging
from torchwhen.running.supervisor import overlay


def save(staging: Staging, started_ns: int, into: Path) -> None:
    """Those under the current folder keep their relative paths; others go under `outside`."""
    stage, mirror = staging.stage, staging.mirror
    here = mirror.outside(stage.cwd)
    for real, layer in (*overlay.changes(stage.work / "layer"), (Path("/"), mirror.root)):
        for folder, _, names in layer.walk():
            for file in map(folder.joinpath, names):
                path = real / file.relative_to(layer)
                is_ours = path == mirror.outside(staging.script) or "__pycache__" in path.parts
                # A mirror's copies keep the times of the files that they copy.
                is_new = (
                    file.is_file(follow_symlinks=False) and file.stat().st_mtime_ns >= started_ns
                )
                if is_ours or not is_new:
                    continue
                top, base = (
                    (into, here) if path.is_relative_to(here) else (into / "outside", Path("/"))
                )
                (copy := top / path.relative_to(base)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
