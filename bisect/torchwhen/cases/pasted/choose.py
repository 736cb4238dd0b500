"""Decide which of a report's pieces of code make up its reproducer."""

import ast
import re
from collections import Counter
from dataclasses import dataclass

from torchwhen.common.errors import BadInput

from . import names
from .flow import bindings, callee
from .lines import Line, join, listed, parse, place

_ASIDE = re.compile(r"expected|environment|versions|additional|workaround|\bfix|solution", re.I)
_REPRODUCER = re.compile(r"repro|\bminim(?:al|um)\b|\bmwe\b", re.I)
_CONTROL = re.compile(
    r"(?<!not )(?<!n't )(?<!longer )\b(?:works|is (?:fine|ok|correct)|as expected|as (?:it|they) "
    r"should)\b|work-?around|\bfix(?:es)?\b|for comparison|(?:not|n't) (?:crash|fail|repro)",
    re.I,
)
_FAILS = re.compile(r"\b(?:but|however|while|whereas)\b", re.I)
_TORCH = re.compile(r"torch|\b(?:nn|F|th)\.")
_ONCE_A_PROCESS = re.compile(
    r"init_process_group|init_rpc|set_start_method|set_default_|environ|__main__|__future__"
    r"|\blibrary\b|use_deterministic|set_num_|\.config\.|\.backends\.|compile|parse_args"
)
_QUOTED_SOURCE = re.compile(r"\bself\.|^\s*return\b", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Piece:
    lines: list[Line]
    origin: str  # "fenced block", "transcript", ...
    edits: tuple[str, ...] = ()
    error: BadInput | None = None  # why it is not valid Python
    fenced: bool = False
    fails: bool = False  # its own output shows a failure
    heading: str = ""
    lead: str = ""  # the line of prose before it

    @property
    def is_control(self) -> bool:
        return bool(_CONTROL.search(self.lead)) and not _FAILS.search(self.lead)

    @property
    def rank(self) -> int:
        """Does the report present it as the reproducer (1), or as something beside it (-1)?"""
        if self.is_control:
            return -1
        if _REPRODUCER.search(self.lead):
            return 1
        return -1 if _ASIDE.search(self.heading) else int(self.fails)


def choose(pieces: list[Piece], edits: list[str]) -> list[Line]:
    """Join the pieces that continue one another. Rivals run in turn, if they cannot interfere."""
    chosen = _pick(_programs(pieces)) if len(pieces) > 1 else pieces
    if chosen[0].error:
        raise chosen[0].error
    for origin, count in Counter(piece.origin for piece in chosen).items():
        plural = origin.replace("stretch", "stretches") if "stretch" in origin else origin + "s"
        if origin != "transcript":
            edits.append(f"took the code from {count} {origin if count == 1 else plural}")
    edits.extend(edit for piece in chosen for edit in piece.edits)
    kept = set(chosen)
    if left := [piece for piece in pieces if piece not in kept]:
        edits.append(f"left out the code at {listed([place(piece.lines) for piece in left])}")
    return [line for piece in chosen for line in (*piece.lines, Line(""))]


def _programs(pieces: list[Piece]) -> list[list[Piece]]:
    """Group the pieces that share names. Each group could run alone."""
    group: dict[Piece, Piece] = {}
    binder: dict[str, Piece] = {}
    variables: set[str] = set()
    active: set[Piece] = set()
    problems: list[BadInput] = []

    def root(piece: Piece) -> Piece:
        while group[piece] is not piece:
            group[piece] = group[group[piece]]
            piece = group[piece]
        return piece

    for piece in pieces:
        source = join(piece.lines)
        tree = None if piece.error else parse(source)
        aside = piece.rank < 0 or bool(_QUOTED_SOURCE.search(source) and "import " not in source)
        if tree is None:
            error = piece.error or BadInput(f"The code at {place(piece.lines)} does not parse.")
            if not aside and (_TORCH.search(source) or variables & set(re.findall(r"\w+", source))):
                raise error
            problems.append(error)
            continue
        missing = names.undefined(tree)
        needs = {node.id for node in missing}
        if lacking := [node for node in names.unknown(tree, missing) if node.id not in binder]:
            error = names.never_defined(piece.lines, lacking)
            # Skipping the reproducer, or a step of it, would leave code that never fails.
            if not aside and (needs & variables or "import torch" in source):
                raise error
            problems.append(error)
            continue
        imported = {n for s in tree.body if _is_import(s) for n in bindings(s)}
        own = bindings(tree).keys() - imported
        # Sharing only imports, it may be the next step or a fresh start with the same names.
        restarts = not needs & variables and (bool(own & variables) or piece.rank < 0)
        group[piece] = piece
        for name in needs & binder.keys():
            if not (restarts and binder[name] in active and name in names.USUAL):
                group[root(binder[name])] = root(piece)
        binder.update(dict.fromkeys(own | imported, piece))
        variables |= own
        if any(map(_acts, tree.body)):
            active.add(piece)

    programs: dict[Piece, list[Piece]] = {}
    for piece in group:
        programs.setdefault(root(piece), []).append(piece)
    running = [program for program in programs.values() if active.intersection(program)]
    if problems and not any(_TORCH.search(_source(program)) for program in running):
        raise problems[0]
    if problems and all(piece.is_control for program in running for piece in program):
        raise BadInput(
            f"The only complete example ({place(running[0][0].lines)}) is said to work. "
            "Edit it so that it shows the bug, and give it alone."
        )
    return running or list(programs.values())


def _is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _acts(node: ast.stmt) -> bool:
    """Imports, definitions and printing the version reproduce nothing by themselves."""
    if isinstance(node, ast.FunctionDef):
        return node.name == "kernel"
    if _is_import(node) or isinstance(node, ast.ClassDef):
        return False
    calls = {callee(inner) for inner in ast.walk(node)} - {"", "print", "displayhook"}
    return bool(calls) or "__version__" not in ast.unparse(node)


def _source(program: list[Piece]) -> str:
    return "\n".join(join(piece.lines) for piece in program)


def _statements(program: list[Piece]) -> set[str]:
    tree = parse(_source(program))
    found = (ast.unparse(node) for node in (tree.body if tree else []) if not _is_import(node))
    return {re.sub(r"^(?:displayhook|print)\((.*)\)$", r"\1", text) for text in found}


def _pick(programs: list[list[Piece]]) -> list[Piece]:
    programs = [p for p in programs if _TORCH.search(_source(p))] or programs
    # A report often shows the key lines first, or the same code again with its output.
    statements = [_statements(program) for program in programs]
    fullest = max(statements, key=len)
    programs = [
        program
        for program, own in zip(programs, statements, strict=True)
        if own is fullest or not own <= fullest
    ]
    ranks = [max(piece.rank for piece in program) for program in programs]
    top = max(ranks)
    best = [program for program, rank in zip(programs, ranks, strict=True) if rank == top]
    if failing := [program for program in best if any(piece.fails for piece in program)]:
        return failing[0]  # the others are more ways to fail
    if sum(bool(_ONCE_A_PROCESS.search(_source(program))) for program in best) > 1:
        places = [place([line for piece in program for line in piece.lines]) for program in best]
        raise BadInput(
            f"The text has {len(best)} separate examples ({listed(places)}), and does not say "
            "which one shows the bug. Keep only that one."
        )
    # Whichever of them shows the bug, a script that runs them all shows it too.
    return [piece for program in best for piece in program]
