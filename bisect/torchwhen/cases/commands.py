"""The command that repeats a job, fit to publish: it shows no home folder and no secret."""

import shlex
from pathlib import Path

from torchwhen.common.files import relative_name
from torchwhen.common.secrets import may_be_shown
from torchwhen.common.text import without_credentials
from torchwhen.model.job import Job
from torchwhen.model.options import FLAGS, Options


def command_for(options: Options, job: Job, *arguments: str, verb: str = "bisect") -> str:
    case = job.case
    values = dict(options) | {
        "device": None if job.device == case.devices[0] else job.device,
        "variant": case.variant,
        "metric": None if job.metric == case.default_metric else job.metric,
        "number": job.number,
        "requirements": tuple(map(relative_name, options.requirements)),
        "env": tuple(map(_variable, options.env)),
    }
    words = ["torchwhen", verb]
    if not case.command:
        words.append("script.py" if case.typed == "-" else relative_name(case.typed))
    words += map(relative_name, arguments)
    for field, flag in FLAGS.items():
        value = values[field]
        is_given = value not in (None, Options.model_fields[field].default)
        if is_given and flag.repeated and verb in flag.commands:
            for each in value if isinstance(value, tuple) else [value]:
                words += [f"--{flag.name}", _typed(each)]
    if rest := case.command or case.arguments:
        words += ["--", *(word.replace(f"{case.folder}/", "") for word in rest)]
    return without_credentials(shlex.join(words))


def _typed(value: object) -> str:
    if isinstance(value, Path):
        return relative_name(str(value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _variable(text: str) -> str:
    name, _, value = text.partition("=")
    return text if may_be_shown(name, value) else name
