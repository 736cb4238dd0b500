"""Run a command of the user's own in a job's environment, with their files protected as ever."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.envs.cache import short_folder
from torchwhen.envs.environment import Environment
from torchwhen.envs.programs import add_programs
from torchwhen.model.job import Job
from torchwhen.running import protection, terminal_relay
from torchwhen.running.launch import Attended, launch
from torchwhen.running.staging import Staging


def attend(job: Job, environment: Environment, work: Path, command: Sequence[str]) -> int:
    """Its exit status, as a shell gives it."""
    kind = protection.best_for(job)
    with short_folder(work) as tmp:
        staging = Staging(replace(job, watched=False), environment, work, tmp, kind)
        stage = staging.stage
        if not job.case.command:
            add_programs(stage.venv, environment.sites)
        own = {"TERM": os.environ.get("TERM", "dumb"), "SCRIPT": str(staging.script)}
        own["PS1"] = f"torch {environment.recipe.build.release} \\w$ "
        if "/" not in command[0] and not shutil.which(command[0], path=stage.variables["PATH"]):
            raise BadInput(f"There is no program {command[0]} in the environment.")
        if "/" in command[0] and not shutil.which(command[0]):
            raise BadInput(f"{command[0]} is no program that can be run.")
        stage = replace(stage, variables=stage.variables | own)
        with terminal_relay.streams() as streams:
            endless = replace(job, timeout=math.inf)
            ended = launch(endless, stage, None, None, Attended(command, streams))
    protection.require_confined(ended, kind, job)
    return int(ended["status"] if ended["status"] >= 0 else 128 - ended["status"])
