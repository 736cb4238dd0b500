"""The flags of the commands. Those that the Python API shares come from model.options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option
from typer.core import TyperCommand

from torchwhen.model.options import FLAGS, Options


def flag(name: str, value: str, text: str) -> Any:
    return Option(name, metavar=value or None, help=text, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Markdown = Annotated[bool, Option("--markdown", help="Print Markdown.")]
Out = Annotated[Path | None, flag("--out", "DIR", "Write the files into this folder.")]
Releases = Annotated[
    str | None, flag("--releases", "SPEC", "all, minors, last:N, a comma list or a PEP 440 range.")
]


class TakesACommand(TyperCommand):
    """Keeps what follows `--` apart from the arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            at = args.index("--")
            args, ctx.meta["command"] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        takes_arguments = self.name in ("bisect", "explain", "run")
        return [
            *super().collect_usage_pieces(ctx),
            "[-- ARG ... | -- COMMAND]" if takes_arguments else "[-- COMMAND]",
        ]


def command(context: Context) -> list[str] | None:
    words: list[str] | None = context.meta.get("command")
    return words


def with_options(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the command's options in place of its `**options`."""
    *own, _ = inspect.signature(function).parameters.values()
    taken = [_parameter(field) for field in FLAGS if function.__name__ in FLAGS[field].commands]
    vars(function)["__signature__"] = inspect.Signature([*own, *taken])
    function.__annotations__ |= {each.name: each.annotation for each in taken}
    return function


def _parameter(field: str) -> inspect.Parameter:
    """Values stay text here, so that `Options` checks them as it does the Python API's."""
    declared = FLAGS[field]
    kind: Any = bool
    if declared.value:
        takes_several = Options.model_fields[field].default == ()
        kind = list[str] | None if takes_several else str | None
    return inspect.Parameter(
        field,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if declared.value else False,
        annotation=Annotated[kind, flag(f"--{declared.name}", declared.value, declared.help)],
    )
