"""The Python functions of torch's that ran and differ between the two wheels."""

import ast
import copy
import difflib
import functools
import re
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path

from torchwhen.analysis.cause.sides import Sides, Watched
from torchwhen.analysis.cause.workarounds import works
from torchwhen.common.text import excerpt
from torchwhen.model.cause import Function, Workaround
from torchwhen.model.release import Release

_MOST_LISTED, _MOST_TRIED, _MOST_DIFF_LINES = 30, 6, 80


@dataclass(frozen=True)
class _Source:
    file: str  # within torch's folder
    name: str  # with its class
    node: ast.FunctionDef

    @functools.cached_property
    def plain(self) -> str:
        """Without docstrings, annotations and comments."""
        node = copy.deepcopy(self.node)
        for each in ast.walk(node):
            if isinstance(each, ast.arg):
                each.annotation = None
            elif isinstance(each, ast.FunctionDef):
                each.returns = None
                if ast.get_docstring(each) is not None:
                    each.body = each.body[1:] or [ast.Pass()]
        return re.sub(r"super\(\w+, self\)", "super()", ast.unparse(node))


def find(sides: Sides, *, confirm: bool) -> tuple[list[Function], list[Workaround]]:
    """Likeliest first, and each patch that cures the bad side."""
    good, bad = sides.on_both(functions=True)
    home, ran_before = _home(good), {source.name: source for source in _ran(good)}
    pairs = [
        (old, new)
        for new in _ran(bad)
        if (old := _counterpart(new, home, ran_before)) and old.plain != new.plain
    ]
    stack = sides.seen_bad.stack
    # Those on the failure's stack come first, the deepest of them first; then what ran last.
    pairs.sort(key=lambda pair: -_depth(pair[1], stack))
    patches = [_patch(*pair, sides.bad) for pair in pairs[:_MOST_TRIED] if confirm]
    cured = sides.each(lambda code: works(sides, code), patches)
    functions = [
        Function(
            name=new.name,
            confirmed=any(cured[at : at + 1]),
            file=f"torch/{new.file}",
            diff=_diff(old, new, sides),
        )
        for at, (old, new) in enumerate(pairs[:_MOST_LISTED])
    ]
    workarounds = [
        Workaround(code=code, about=f"Put {sides.good}'s {function.name} back")
        for code, function in zip(patches, functions, strict=False)
        if function.confirmed
    ]
    return sorted(functions, key=lambda function: not function.confirmed), workarounds


def _depth(source: _Source, stack: str) -> int:
    frames = re.finditer(
        rf'torch/{re.escape(source.file)}", line \d+, in {source.node.name}\n', stack
    )
    return max((frame.start() for frame in frames), default=-1)


def _ran(run: Watched) -> list[_Source]:
    """The latest first."""
    found: dict[tuple[str, str], _Source] = {}
    for log in sorted(run.folder.glob("process-*/functions")):
        home, *places = log.read_text().split("\n")[:-1]
        for file, _, line in (place.rpartition(":") for place in dict.fromkeys(places[::-1])):
            if source := _sources(Path(home), file).get(int(line)):
                found.setdefault((file, source.name), source)
    return list(found.values())


def _home(run: Watched) -> Path | None:
    """torch's folder, which is the first line of each log."""
    log = min(run.folder.glob("process-*/functions"), default=None)
    return Path(log.read_text().partition("\n")[0]) if log else None


def _counterpart(new: _Source, home: Path | None, ran: dict[str, _Source]) -> _Source | None:
    """A function may have moved to another file, as Tensor's did."""
    same = [s for s in _sources(home, new.file).values() if s.name == new.name] if home else []
    if same:  # the last is the one that counts, after its overloads or its getter
        return next((s for s in same if s.plain == new.plain), same[-1])
    return ran.get(new.name)


@functools.lru_cache(500)
def _sources(home: Path, file: str) -> dict[int, _Source]:
    """By the first line of each, which is its first decorator's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse((home / file).read_bytes())
    except OSError, SyntaxError, ValueError:
        return {}
    found = {}
    classes = [(f"{n.name}.", n.body) for n in tree.body if isinstance(n, ast.ClassDef)]
    for prefix, body in (("", tree.body), *classes):
        for node in (node for node in body if isinstance(node, ast.FunctionDef)):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            found[first] = _Source(file, prefix + node.name, node)
    return found


def _diff(old: _Source, new: _Source, sides: Sides) -> str:
    texts = old.plain.splitlines(), new.plain.splitlines()
    lines = difflib.unified_diff(*texts, str(sides.good), str(sides.bad), n=2, lineterm="")
    return excerpt("\n".join(lines), _MOST_DIFF_LINES)


def _patch(old: _Source, new: _Source, bad: Release) -> str:
    owner, _, name = new.name.rpartition(".")
    module = f"torch/{new.file}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    # Outside its class, `super()` has to be told which class it is in.
    source = old.plain.replace("super()", f"super({owner}, self)")
    if owner:
        put_back = f"module.{new.name} = made[{name!r}]"
    else:  # other modules hold the function itself, so its insides are replaced
        source = source[source.index(f"def {name}(") :]
        put_back = (
            'for part in ("__code__", "__defaults__", "__kwdefaults__"):\n'
            f"    setattr(inspect.unwrap(module.{name}), part, getattr(made[{name!r}], part))"
        )
    quoted = source.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    head = f'import importlib, inspect\nSOURCE = """\n{quoted}\n"""\n'
    body = f"module, made = importlib.import_module({module!r}), {{}}\n"
    body += f"exec(SOURCE, vars(module), made)\n{put_back}"
    guard = f"if torch.__version__.startswith({bad.version.base_version!r}):\n"
    return head + guard + textwrap.indent(body, "    ")
