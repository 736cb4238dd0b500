"""Tell code from the prose and output around it, where nothing marks which is which.

A line that does not parse is skipped only if it looks like something else. If it looks like
code it is a syntax error: a script cut down to the lines that parse would bisect to a wrong answer.
"""

import ast
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from . import characters, inline_code, magics
from .flow import bindings, dotted
from .lines import LITERAL, Line, dedent, join, logical_end, parse

_CODE = re.compile(
    r"(?:import|from|def|class|for|while|if|elif|with|assert|return|raise|del|async)\b"
    r"|(?:try|else|except|finally)\b.*:|except\b|print\b|@[\w.]+(?:\(|$)|[rbf]?(?:\"\"\"|''')"
    r"|[A-Za-z_][\w.]*+(?:[(\[]|(?:, *[\w.]+)*+(?:: [\w.\[\]]+)? *[-+*/@|&]?=(?!=))"
)
# What editors and people put before a result. Not `>`, which is as often a prompt before code.
_RESULT = r"(?::|[-=]+>|[\u2192\u21d2]) |Out ?\["
_OUTPUT = re.compile(
    rf"{_RESULT}|"
    r"Traceback \(|File [\"~/<]|Cell In|<ipython-|[-=~^*_]{3,}|[$] |</?\w+[ >]"
    r"|[\w.]*(?:Error|Exception|Warning|Interrupt)(?::|$| {2,})|\S+:\d+: |\[(?:pip3?|conda)\]"
    r"|(?i:segmentation fault|floating point exception|bus error|illegal instruction)"
    r"|Abort(?:ed)?\b|Killed\b|Fatal Python|terminate called|(?:zsh|fish|bash): "
    r"|(?:\(\S+\) )?\w+@[\w.-]+(?::\S*| \S+ )[$%#]"
    r"|(?:\([\w./-]+\) ?)?(?:\[\S+@[^]]+\][$%# ]|[~/][\w./-]* ?[$%] "
    r"|(?:PS )?[A-Z]:\\.*>|[➜\u276f] )"
    r"|\([\w./-]+\) ?(?:[\w-]*[$%>] |i?python\b)|% python"
    r"|(?:pip3?|conda|wget|cd|cat|export|python[\d.]*) (?![-+*/]?=|\()"
    r"|Python \d|(?:py)?torch\w*==\d"
    r"|Collecting env|PyTorch [vV]ersion|\d+ loops?, best|CPU times:|Wall time:|[\d.]+ .?s ±"
    r"|torch\.(?:Size\(|return_types\.)|\[torch\.\w+Tensor of"
    r"|(?!(?:assert|if|while|return|print|for|with) )[\w ]{1,40}:? (?:tensor\(|torch\.Size\()"
    r"|(?=.*\w|\[\])(?:[-+\[\](), ]|\d[\d.e]*+|nan|inf|True|False)++$"
)
IMPORT = re.compile(r"^[ \t]*(?:import \w|from [\w.]+ import )", re.MULTILINE)
_REPR = re.compile(r"(?:tensor|array)\(")
_SENTENCE = re.compile(r"(?:[-*+>]+ ?|\d+[.)] )?[A-Z][\w']*+(?::| \(?[\w`]|,|[.!]?$)|[-*+] \w|cc @")
_PRINTED_TYPE = re.compile(r"tensor|array|torch\.return_types\.\w+")
_PRINTED_CONSTANT = re.compile(r"torch\.(?:(?:b?float|q?u?int|complex|bool)\w*|strided|\w+Tensor)")
_SIZE = re.compile(r"torch\.Size\(\[(?:(?:-?\d{1,18}|[a-z]\d+)(?:, )?)*+\]\)")
_TYPE = re.compile(r"(?:int|float|bool|str|list|dict|tuple|Tensor)\b|(?:torch|nn|np)\.|[A-Z]\w+\[")
_LONGEST_GUESS = 40
_LAST_OF_TRACEBACK = re.compile(
    r"$|[\w.]*(?:Error|Exception|Interrupt|Exit|Iteration)(?::|$)|(?:\w+\.)*+[A-Z]\w+: "
)
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_LITERALS = re.compile(LITERAL)


class Kind(Enum):
    CODE = auto()
    COMMAND = auto()  # code from `python -c`
    COMMENT = auto()  # or a blank line
    BROKEN = auto()  # meant as code, but it does not parse
    OUTPUT = auto()
    PROSE = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Chunk:
    kind: Kind
    lines: Sequence[Line]
    margin: str = ""  # as pasted; code is dedented


def is_value(chunk: Chunk) -> bool:
    """Is this output the value of an expression, and one that every run would print alike?"""
    text = join(chunk.lines).strip()
    marked = re.match(_RESULT, text) or _REPR.match(text)
    return chunk.kind is Kind.OUTPUT and bool(marked) and " at 0x" not in text


def is_inert(node: ast.stmt) -> bool:
    """Words and numbers that happen to parse: "Thanks", "OS: Linux", "[1, 2]"."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    active = (ast.Call, ast.Subscript, ast.Attribute, ast.BinOp, ast.Await)
    return isinstance(node, ast.Expr) and not any(isinstance(n, active) for n in ast.walk(node))


def stray_output(tree: ast.Module) -> bool:
    """Does code that parses have pasted output in it, such as `tensor([1.])` or `Killed`?"""
    suspects: set[str] = set()
    for node in tree.body:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="tensor" | "array" as name))):
                suspects.add(name)
            case ast.AnnAssign(target=ast.Subscript(value=ast.Name(id="Out"))):
                suspects.add("Out")
            case ast.Expr(value=ast.Name(id=name)) | ast.AnnAssign(target=ast.Name(id=name)):
                if name.istitle() or name.endswith("Error"):
                    suspects.add(name)
    if not suspects:
        return False
    annotated = {
        dotted(n.target) for n in tree.body if isinstance(n, ast.AnnAssign) and not n.value
    }
    bound = bindings(tree).keys() - annotated
    return "*" not in bound and bool(suspects - bound)


def chunks(lines: Sequence[Line], known: set[str], edits: list[str]) -> Iterator[Chunk]:
    """Split `lines` into statements and the rest. `known` gathers the names that code binds."""
    at, previous = 0, Kind.PROSE
    while at < len(lines):
        line = lines[at]
        if "-c" in line.text and (command := inline_code.COMMAND.match(line.text)):
            code, end = inline_code.read(lines, at, command)
            chunk = Chunk(Kind.COMMAND, code)
        else:
            chunk, end = _next(lines, at, known, previous, edits)
        yield chunk
        at, previous = end, previous if chunk.kind is Kind.COMMENT else chunk.kind


def _next(
    lines: Sequence[Line], at: int, known: set[str], previous: Kind, edits: list[str]
) -> tuple[Chunk, int]:
    line, text = lines[at], lines[at].text.strip()
    if text[:1] in ("", "#"):
        return Chunk(Kind.COMMENT, [line]), at + 1
    # A colon typed before an indented statement is not the colon that marks a result.
    if previous is Kind.CODE and text.startswith(":  ") and _CODE.match(text[1:].lstrip()):
        return Chunk(Kind.BROKEN, [line], line.margin), at + 1
    shown = _REPR.match(text) and not known & {"*", text.partition("(")[0]}
    closes = previous is Kind.OUTPUT and not text.strip("[](), ")
    if (shown or closes or _OUTPUT.match(text)) and not _does_work(lines, at, known):
        end = _output_end(lines, at)
        return Chunk(Kind.OUTPUT, lines[at:end]), end
    magic = bool(magics.MAGIC.match(text))
    wordy = not magic and _is_wordy(text)
    meant = magic or (not wordy and bool(_CODE.match(text) or re.match(r"\([a-z_]", text)))
    whole = meant or (not wordy and _runs_on(text) and _statement_at(lines, at) is not None)
    end = _statement_end(lines, at) if whole else at + 1
    code = dedent(lines[at:end])
    if magic or any(magics.MAGIC.match(row.text) for row in code):
        code = magics.expand(code, edits)
    mended = characters.untab(join(code), edits).split("\n")
    code = [row.reading(new) for row, new in zip(code, mended, strict=False)]
    if tree := parse(join(code)):
        if magic or _is_code(tree, text, known, previous):
            known.update(bindings(tree))
            return Chunk(Kind.CODE, code, line.margin), end
        return Chunk(Kind.PROSE if _SENTENCE.match(text) else Kind.OUTPUT, lines[at:end]), end
    if meant and re.search(r"[=(\[:\"']|^(?:import|from|print|def|class)\b", text):
        return Chunk(Kind.BROKEN, code, line.margin), end
    end = max(at + 1, end - 1) if text[0] == "@" else at + 1  # mentions, not decorators
    return Chunk(Kind.PROSE if _SENTENCE.match(text) else Kind.UNCLEAR, lines[at:end]), end


def _runs_on(text: str) -> bool:
    return text.endswith(("(", "[", "{", ",", "\\")) or bool(re.match(r"match .*:$", text))


def _statement_at(lines: Sequence[Line], at: int) -> ast.stmt | None:
    """The statement that starts at this line. Looking only so far ahead keeps reading linear."""
    text = lines[at].text.strip()
    if not (tree := parse(text)) and _runs_on(text):
        ahead = lines[at : at + _LONGEST_GUESS]
        tree = parse(join(dedent(ahead[: _statement_end(ahead, 0)])))
    return tree.body[-1] if tree and tree.body else None


def _does_work(lines: Sequence[Line], at: int, known: set[str]) -> bool:
    """Is a line that begins like output a statement, such as `torch.Size([2]).index(3)`?"""
    if not re.search(r"[A-Za-z_]", lines[at].text):
        return False
    match _statement_at(lines, at):
        case ast.Expr(value=value):
            if _is_repr(value, known):
                return False
            used = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
            calls = any(isinstance(node, ast.Call) for node in ast.walk(value))
            return calls or (used - {"torch"} <= known and bool(used - {"torch"}))
        case ast.AnnAssign() as annotated:  # most are labels: "ValueError: x", "Out[1]: 3"
            return _is_declaration(annotated)
        case None:
            return False
    return True


def _is_repr(node: ast.expr, known: set[str]) -> bool:
    """Could torch or numpy have printed this? It then holds no operation and no variable."""
    match node:
        case ast.Call(func=func, args=args, keywords=keywords):
            parts = [*args, *(keyword.value for keyword in keywords)]
            if dotted(func) == "torch.Size":  # of anything but whole numbers, it raises
                return bool(_SIZE.fullmatch(ast.unparse(node))) and not _uses(parts, known)
            return bool(_PRINTED_TYPE.fullmatch(dotted(func))) and all(
                _is_repr(part, known) for part in parts
            )
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return all(_is_repr(part, known) for part in parts)
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return _is_repr(inner, known)
        case ast.BinOp(left=inner, right=ast.Constant(value=complex())):
            return _is_repr(inner, known)
        case ast.Name(id=name):
            return name in ("nan", "inf") or name not in known
    return isinstance(node, ast.Constant) or dotted(node).startswith("torch.")


def _uses(nodes: Sequence[ast.expr], known: set[str]) -> bool:
    return any(dotted(inner) in known for node in nodes for inner in ast.walk(node))


def _is_declaration(node: ast.AnnAssign) -> bool:
    """`Scale: float = 2` is code, and `Output: x = 3` is a label."""
    is_result = dotted(getattr(node.target, "value", node.target)) == "Out"
    return bool(node.value and not is_result and _TYPE.match(ast.unparse(node.annotation)))


def _is_wordy(text: str) -> bool:
    """Three words in a row, or two and a full stop, are English even after `x = 1` or `if`."""
    run = 0
    for word in _LITERALS.sub('""', text[:500]).split():
        plain = word.rstrip(".?!").isalpha() and not keyword.iskeyword(word)
        run = run + 1 if plain else 0
        if run >= 3 or (run == 2 and not word.isalpha()):
            return True
    return False


def _is_code(tree: ast.Module, text: str, known: set[str], previous: Kind) -> bool:
    match tree.body:
        case [ast.AnnAssign(value=None)]:
            return False
        case [ast.AnnAssign() as annotated] if re.match(r"[A-Z][a-z]+:", text):
            return _is_declaration(annotated)
        case [ast.Expr()] if re.match(r"[A-Z][a-z]+ \(", text):
            return text.split()[0] in known  # otherwise it is like "Example (short)"
        case [ast.Expr(value=ast.Constant(value=str()))]:
            return '"""' in text or "'''" in text
        case [ast.Expr(value=value)]:
            nodes = list(ast.walk(value))
            if any(isinstance(node, ast.Call | ast.Subscript) for node in nodes):
                return True
            used = {node.id for node in nodes if isinstance(node, ast.Name)}
            if _PRINTED_CONSTANT.fullmatch(text):
                return False
            joined = previous is Kind.CODE and not is_inert(tree.body[0]) and text[:3] != "cc "
            return joined or bool(used and used <= known) or text.startswith("torch.")
    return True


def _statement_end(lines: Sequence[Line], start: int) -> int:
    """The index after the statement at `start`, with its body and its other clauses."""
    depth, head = len(lines[start].margin.expandtabs(4)), lines[start].text.strip()
    if head.startswith("%%"):
        ends = (i for i in range(start + 1, len(lines)) if _OUTPUT.match(lines[i].text))
        return next(ends, len(lines))
    if head.startswith("!"):
        return start + 1
    end = at = logical_end(lines, start)
    if not re.match(r"@|(?:def|class|for|while|if|with|try|async|match)\b", head):
        return end
    while at < len(lines):
        text, own = lines[at].text.strip(), len(lines[at].margin.expandtabs(4))
        if text[:1] in ("", "#"):
            at += 1
        elif own > depth or (own == depth and (head[0] == "@" or _CLAUSE.match(text))):
            head = text if own == depth else head
            end = at = logical_end(lines, at)
        else:
            break
    return end


def _output_end(lines: Sequence[Line], start: int) -> int:
    """Output takes with it the deeper lines that follow, and a traceback its frames' source."""
    first, end = lines[start], start + 1
    if "Traceback (" in first.text:
        while end < len(lines) and not _LAST_OF_TRACEBACK.match(lines[end].text.strip()[:200]):
            end += 1
        return end
    if first.text.lstrip().startswith(("$", "<", "-", "=")):  # what follows may be code
        return end
    while end < len(lines) and len(lines[end].margin) > len(first.margin):
        if IMPORT.match(lines[end].text) and not first.text.lstrip().startswith(("File", "Cell")):
            break  # an indented script follows
        end += 1
    return end
