"""The options that several commands take. Their values are checked in workflows.options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option
from typer.core import TyperCommand


def flag(name: str, value: str, text: str) -> Any:
    return Option(name, metavar=value, help=text, show_default=False)


Config = Annotated[Path | None, flag("--config", "FILE", "Settings in place of ./matrix.yaml.")]
Device = Annotated[list[str] | None, flag("--device", "cpu|cuda", "A matrix takes several.")]
Cuda = Annotated[str | None, flag("--cuda", "cu118", "The CUDA build, if not the best fit.")]
Variant = Annotated[str | None, flag("--variant", "NAME", "A case's variant; all, in a matrix.")]
Build = Annotated[str | None, flag("--build", "slim|whole", "Slim leaves out the GPU code.")]
Source = Annotated[str | None, flag("--source", "pytorch|pypi", "Take wheels from this alone.")]
Runner = Annotated[str | None, flag("--runner", "local|docker", "Docker isolates the script.")]
With = Annotated[
    list[str] | None, flag("--with", "REQUIREMENT", "A package to add, or a project: .[test]")
]
Env = Annotated[list[str] | None, flag("--env", "K[=V]", "Pass a variable to the script.")]
Writable = Annotated[list[str] | None, flag("--writable", "PATH", "Let the script change this.")]
Timeout = Annotated[str | None, flag("--timeout", "S", "Seconds for one attempt.")]
Threads = Annotated[str | None, flag("--threads", "N", "Torch's threads; 1 when measuring.")]
Threshold = Annotated[str | None, flag("--threshold", "PERCENT", "The least change that counts.")]
Jobs = Annotated[str | None, flag("--jobs", "N", "Cells or downloads at a time.")]
Fresh = Annotated[bool, Option("--fresh", help="Ignore stored results.")]
Offline = Annotated[bool, Option("--offline", help="Use only what is in the cache.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Markdown = Annotated[bool, Option("--markdown", help="Print Markdown.")]
Out = Annotated[Path | None, flag("--out", "DIR", "Where the reports go.")]

Good = Annotated[str | None, flag("--good", "V", "A release on which it passes.")]
Bad = Annotated[str | None, flag("--bad", "V", "A release on which it fails.")]
Match = Annotated[str | None, flag("--match", "REGEX", "Follow the failure that matches.")]
Metric = Annotated[str | None, flag("--metric", "NAME", "outcome, output, time, memory or leak.")]
Release = Annotated[str, flag("--release", "V", "The release to run on.")]
Releases = Annotated[
    str | None, flag("--releases", "SPEC", "all, minors, last:N, a comma list or a PEP 440 range.")
]

_COMMON = {
    "config": Config,
    "device": Device,
    "cuda": Cuda,
    "variant": Variant,
    "build": Build,
    "source": Source,
    "runner": Runner,
    "requirements": With,
    "env": Env,
    "writable": Writable,
    "timeout": Timeout,
    "threads": Threads,
    "threshold": Threshold,
    "jobs": Jobs,
    "fresh": Fresh,
    "offline": Offline,
}


class TakesACommand(TyperCommand):
    """Keeps what follows `--` apart from the arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            at = args.index("--")
            args, ctx.meta["command"] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


def command(context: Context) -> list[str] | None:
    words: list[str] | None = context.meta.get("command")
    return words


def with_common_options(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the common options in place of the command's `**options`."""
    *own, _ = inspect.signature(function).parameters.values()
    common = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if flag in (Fresh, Offline) else None,
            annotation=flag,
        )
        for name, flag in _COMMON.items()
    ]
    vars(function)["__signature__"] = inspect.Signature([*own, *common])
    function.__annotations__ |= _COMMON
    return function
