"""IPython's additions to Python: magics, shell escapes and displayed values."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from .flow import bindings, callee
from .lines import Line, indent, join, logical_end, parse

MAGIC = re.compile(r"\s*(?:\w+ *= *)?(?:%%?[a-z]|![a-z/.])|\s*[\w.]+\?\??$")
_RUNS = re.compile(
    r"(\s*)(\w+ *= *)?(%%?)(timeit|time|memit|prun|capture)\b"
    r"(?: +-(?:[nrpls] *\w+|[oqtc]+|-[\w-]+)(?= |$))* *(.*)"
)
_ENV = re.compile(r"(\s*)%(?:set_)?env +(\w+)[= ] *(.*)")
# These display nothing, or an address that would make every run's output differ.
_SILENT = {"print", "display", "backward", "manual_seed", "seed", "set_num_threads"}


def expand(cell: Sequence[Line], edits: list[str]) -> list[Line]:
    """Rewrite one cell's magics as Python. Those that run no Python are dropped."""
    done: list[Line] = []
    at, cell_timer = 0, ""
    while at < len(cell):
        line, timer = cell[at], cell_timer
        if not MAGIC.match(line.text):
            end = logical_end(cell, at)
            new = list(cell[at:end])
        elif runs := _RUNS.match(line.text):
            end = logical_end(cell, at)
            margin, target, percent, name, code = runs.groups(default="")
            edits.append(f"took the code out of {percent}{name}")
            if name.startswith("time") and percent == "%%":
                cell_timer = name
            elif name.startswith("time") and not margin:
                timer = name
            code = {"capture": "", "time": target + code}.get(name, code)
            new = [line.reading(margin + code), *cell[at + 1 : end]] if code else []
        elif env := _ENV.match(line.text):
            edits.append("turned %env into os.environ")
            new, end = [line.reading(f"{env[1]}os.environ[{env[2]!r}] = {env[3]!r}")], at + 1
        else:
            edits.append("left out magics and shell commands")
            if line.text.lstrip().startswith("%%"):  # the rest is in another language
                break
            new, end = [line.reading(line.margin + "pass")] if line.margin else [], at + 1
            while end < len(cell) and cell[end - 1].text.endswith("\\"):
                end += 1
        done += [replace(row, timer=timer) for row in new] if timer else new
        at = end
    return done


def display_last(cell: list[Line], edits: list[str]) -> list[Line]:
    """Show a cell's closing expression as the prompt did: the bug may be in its repr."""
    tree = parse(join(cell))
    last = tree.body[-1] if tree and tree.body else None
    if not isinstance(last, ast.Expr) or callee(last.value) in _SILENT:
        return cell
    if isinstance(last.value, ast.Constant) or cell[last.lineno - 1].timer:
        return cell
    rows = [line.text.encode(errors="replace") for line in cell]  # offsets count bytes
    first, final, start = last.lineno - 1, (last.end_lineno or 0) - 1, last.col_offset
    tail = rows[final][last.end_col_offset :]
    if tail.lstrip().startswith(b";"):
        return cell
    is_tuple = isinstance(last.value, ast.Tuple)
    opening, closing = (b"displayhook((", b"))") if is_tuple else (b"displayhook(", b")")
    rows[final] = rows[final][: last.end_col_offset] + closing + tail
    rows[first] = rows[first][:start] + opening + rows[first][start:]
    edits.append("printed the values that the prompt would display")
    return [line.reading(row.decode()) for line, row in zip(cell, rows, strict=True)]


def display_results(lines: list[Line], tree: ast.Module, edits: list[str]) -> list[Line]:
    """Code that neither prints nor checks anything was run at a prompt, which showed its values."""
    if re.search(r"print|assert|displayhook|raise|logg|\.write", join(lines)):
        return lines
    shown = list(lines)
    for statement in tree.body:
        if isinstance(statement, ast.Expr) and not callee(statement.value).endswith("_"):
            rows = slice(statement.lineno - 1, statement.end_lineno)
            shown[rows] = display_last(shown[rows], edits)
    return shown


def make_kernel(lines: list[Line], edits: list[str]) -> list[Line]:
    """Make `kernel()` of the timed code, if it stands together and measuring it later is safe."""
    timed = [i for i, line in enumerate(lines) if line.timer and line.text.strip()]
    if not timed:
        return lines
    before, body, after = lines[: timed[0]], lines[timed[0] : timed[-1] + 1], lines[timed[-1] + 1 :]
    setup, kernel, rest = parse(join(before)), parse(join(body)), parse(join(after))
    if not (setup and kernel and rest and kernel.body):
        return lines
    bound, stored = bindings(setup), bindings(kernel)
    used = {node.id for node in ast.walk(kernel) if isinstance(node, ast.Name)}
    if (
        any(not line.timer and line.text.strip()[:1] not in ("", "#") for line in body)
        or any(isinstance(node, ast.alias) for node in ast.walk(kernel))
        or "kernel" in {*bound, *used, *bindings(rest)}
        or used & set(bindings(rest))
        or (rest.body and (body[0].timer == "time" or any(map(_has_effect, rest.body))))
    ):
        edits.append("ran the timed code once, in place; end with one %timeit to measure it")
        return lines
    edits.append("made kernel() of the timed code")
    shared = ", ".join(sorted(stored.keys() & bound.keys()))
    head = [Line(""), Line("def kernel():")]
    if shared:
        head.append(Line(f"    global {shared}"))
    call = [Line(""), Line('if __name__ == "__main__":'), Line("    kernel()")]
    return [*before, *head, *indent(body), *call, *after]


def _has_effect(statement: ast.stmt) -> bool:
    """kernel() is measured after the whole script, so what follows it must only look."""
    return not (
        isinstance(statement, ast.Expr) and callee(statement.value) in ("print", "displayhook")
    )
