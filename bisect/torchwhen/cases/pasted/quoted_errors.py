"""The failure that a report quotes, told apart from errors that it shows in passing."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchwhen.model.claims import QuotedError

from .flow import callee, dotted
from .passages import Passage, Role
from .tone import NEGATION, Tone, is_aside, tone

_TYPE = r"(?P<module>(?:\w+\.)*+)(?P<type>[A-Z]\w*+)"
_NAMED_AS_ERROR = re.compile(r"\w*(?:Error|Exception)|StopIteration|Unsupported|\w+Failed")
# What torchrun, pytest and loggers put before each line.
_MARGIN = re.compile(r"^(?:\[(?:rank|default)\d+\]: ?|E {3,}|\d{4}-\d\d-\d\dT\S+ )")
_EXCEPTION = re.compile(rf"\s*{_TYPE}(?::\s*(?P<message>.*)|)$")
_IN_A_SENTENCE = re.compile(
    r"(?<![\w.])(?:\w+\.){0,6}(?P<type>[A-Z]\w{0,60}(?:Error|Exception))\b(?:: *(?P<message>.+))?"
)
_RAISES = re.compile(
    r"(?:\b(?:rais|throw|fail|crash|giv|get|got|hit|caus|trigger|result|output|error)\w*"
    r"(?: with| in| out with)?(?: an?| the| this)?|[-=]>|\d)[\s:`'\"*(]*$|^\W*$",
    re.IGNORECASE,
)
_TRACEBACK = re.compile(r"Traceback \((?:most recent|innermost)|^\s*File \"[^\"]+\", line \d")
WARNING = re.compile(r"^\S+:\d+: (?P<type>\w*Warning): (?P<message>.+)(?:\n  \S.*)?", re.M)
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct")
_WRAPS = re.compile(r"^$|raised:$|^Caught \w+ in |raised an? \w+:$")
# These report another process's failure, or the reporter's Ctrl-C.
_NO_FAILURE = {"ChildFailedError", "KeyboardInterrupt", "SystemExit", "SignalException"}
_SIGNALS = {
    "SIGSEGV": r"seg(?:mentation)?[ -]?fault|sigsegv|access violation|exit ?code:? (?:139|-11)\b",
    "SIGFPE": r"floating[ -]point exception|sigfpe|exit ?code:? (?:136|-8)\b",
    "SIGBUS": r"bus error|sigbus",
    "SIGILL": r"illegal (?:hardware )?instruction|sigill",
    "SIGABRT": r"^aborted\b(?![ .]+[a-z])|abort trap|zsh: abort|sigabrt|exit ?code:? (?:134|-6)\b"
    r"|error: aborted|terminate called|double free|free\(\): invalid|malloc\(\): |corrupted size",
    "": r"core dump|fatal python error|addresssanitizer",
}
_CRASH = re.compile(
    "|".join(f"(?P<{name or 'other'}>{words})" for name, words in _SIGNALS.items()), re.IGNORECASE
)
_HANG = re.compile(
    r"\b(?:hangs?|hanging|deadlock\w*|never (?:returns|finishes|terminates|ends)|gets? stuck"
    r"|(?:infinite|endless) loop|(?:runs|loops|blocks) (?:forever|indefinitely))\b",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:\b(?:no|not|never|without|should|would|could|might|may|expect\w*|avoid\w*|prevent\w*"
    r"|instead of|rather than|used to|unlike|correctly|properly|if)\b|n't)[^.,;:]*$",
    re.IGNORECASE,
)
_COMMENTED_CODE = re.compile(r"[\w.]+(?:\(.*\)| = )")
_LONGEST_MESSAGE = 500
_SENTENCE = 6  # words; a shorter line among prose may be output


@dataclass(frozen=True)
class Quote:
    error: QuotedError
    passage: Passage
    lead: str  # the words that introduce it
    traced: bool = False  # it ends a traceback
    in_words: bool = False  # a sentence only names it

    @property
    def is_exact(self) -> bool:
        return not self.in_words or bool(self.error.message)


def quoted_failure(passages: Sequence[Passage], tree: ast.Module) -> Quote | None:
    quotes = [quote for passage in passages for quote in _quotes(passage) if not _is_aside(quote)]
    # The script of a session runs on to the session's last failure.
    replies = [quote for quote in quotes if quote.passage.role is Role.REPLY]
    quotes = [quote for quote in quotes if quote.passage.role is not Role.REPLY] + replies[-1:]
    if not quotes:
        return None
    best = max(quotes, key=_weight)
    rivals = {quote.error.type for quote in quotes if quote.error.kind == best.error.kind}
    if best.in_words and len(rivals - {""}) > 1:
        return None
    return None if _is_caught(best, tree) else best


def shows_failure(passage: Passage) -> bool:
    return "Traceback (" in passage.text or any(not quote.in_words for quote in _quotes(passage))


def _weight(quote: Quote) -> tuple[bool, ...]:
    """Of equals, the first counts."""
    passage = quote.passage
    is_comment = passage.role is Role.COMMENT
    return (
        not quote.in_words,
        passage.after is not Role.OTHER_CODE or is_comment,
        passage.role is Role.REPLY,
        passage.after is Role.CODE and not is_comment,
        passage.is_output,
    )


def _is_aside(quote: Quote) -> bool:
    if quote.error.type in _NO_FAILURE:
        return True
    heading = quote.passage.heading
    if quote.passage.role is Role.COMMENT and re.search(r"(?i)\b(?:avoid|fix|prevent)", quote.lead):
        return True
    return is_aside(quote.lead, heading) or (not quote.in_words and tone(quote.lead) is Tone.GOOD)


def _quotes(passage: Passage) -> Iterator[Quote]:
    lead = "" if passage.role is Role.COMMENT else passage.lead
    last: Quote | None = None
    opened: QuotedError | None = None
    traced = chained = False
    for marked in passage.text.split("\n"):
        row = _MARGIN.sub("", marked)
        if _CHAINED.search(row):
            chained = True
        elif _TRACEBACK.search(row):
            traced = True
            opened = _exception(row.partition("  ")[0], traced=True) or opened  # IPython names it
        elif error := _exception(row, traced=traced):
            if last and last.error.kind == "exception" and _WRAPS.search(last.error.message):
                last = replace(last, error=_with_cause(last.error, error))
            elif last and chained and error.type not in _NO_FAILURE:
                last = Quote(_with_cause(error, last.error), passage, last.lead, traced)
            else:
                yield from filter(None, [last])
                last = Quote(error, passage, lead, traced)
            traced = chained = False
        elif not row.strip() or (traced and row.startswith(" ")):
            continue
        elif (passage.is_output or len(row.split()) < _SENTENCE) and (crash := _crash(row)):
            # After an exception, the crash is only how torchrun or C++ ended the process.
            if not _DENIED.search(row) and not (last and last.error.type):
                last, traced = Quote(crash, passage, lead), False
        elif passage.role is Role.COMMENT and not last and _COMMENTED_CODE.match(row):
            return  # what follows is about code that does not run
        elif passage.is_words or not last:
            yield from _in_a_sentence(row, passage)
            lead = row if passage.is_words else lead
    if opened and not last:  # the traceback was cut short
        last = Quote(opened, passage, passage.lead, traced=True)
    yield from filter(None, [last])


def _exception(row: str, *, traced: bool) -> QuotedError | None:
    if not (found := _EXCEPTION.match(row.strip("`*> "))):
        return None
    name, message = found["type"], found["message"]
    ends_traceback = traced and not row.startswith("    ") and not name.endswith("Warning")
    if _NAMED_AS_ERROR.fullmatch(name) and (traced or name not in ("Error", "Unsupported")):
        is_clear = bool(message) or ends_traceback or name != "Exception"
    else:
        is_named = found["module"] or name in _NO_FAILURE
        is_clear = bool(is_named and (ends_traceback or _is_bare_line(found)))
    return QuotedError("exception", name, _message(message or "")) if is_clear else None


def _is_bare_line(found: re.Match[str]) -> bool:
    """As "decimal.InvalidOperation: ...", and not as the label in "torch.Size: ..."."""
    is_label = re.fullmatch(r"torch\.|.*\b(?:nn|optim|distributions|data)\.", found["module"])
    return bool(found["message"]) and not is_label and not found["type"].endswith("Warning")


def _message(text: str) -> str:
    return re.sub(r"\s*(?:\[?\.\.\.\]?|…)$", "", text.strip()[:_LONGEST_MESSAGE])


def _with_cause(error: QuotedError, cause: QuotedError) -> QuotedError:
    causes = (*error.causes, (cause.type, cause.message), *cause.causes)
    return replace(error, causes=tuple(dict.fromkeys(causes))[:8])


def _crash(row: str) -> QuotedError | None:
    found = _CRASH.search(row.strip())
    signal = found and found.lastgroup
    return QuotedError("crash", "" if signal == "other" else signal) if signal else None


def _in_a_sentence(row: str, passage: Passage) -> Iterator[Quote]:
    if named := _IN_A_SENTENCE.search(row):
        before = row[: named.start()]
        if named["message"] and (passage.role is Role.PROSE or _RAISES.search(before[-60:])):
            opening = before[-1:] if before[-1:] in ("`", '"', "'") else "`"
            message = _message(named["message"].partition(opening)[0].rstrip("*"))
            if not _DENIED.search(before[-80:]):
                error = QuotedError("exception", named["type"], message)
                yield Quote(error, passage, before, in_words=not passage.is_output)
            return
    # In a program's comments, "raises ValueError" and "may deadlock" describe its own code.
    if passage.role is not Role.PROSE and not (passage.is_words and not passage.after):
        return
    mentions = [
        (named, named and QuotedError("exception", named["type"])),
        (_CRASH.search(row), _crash(row)),
        (_HANG.search(row), QuotedError("hang")),
    ]
    for found, mentioned in mentions:
        before = row[max(0, found.start() - 80) : found.start()] if found else ""
        happens = not _DENIED.search(before) and (found is not named or _RAISES.search(before))
        if mentioned and found and happens:
            yield Quote(mentioned, passage, before, in_words=True)


def _is_caught(quote: Quote, tree: ast.Module) -> bool:
    """Does the script expect this exception, or catch it and print it? It then does not fail."""
    if quote.error.kind != "exception":
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and _swallows(node, quote):
            return True
        expects = callee(node).startswith(("raises", "assertRaises"))
        if expects and not quote.traced and quote.error.type in _names(node):
            return True
    return False


def _swallows(handler: ast.ExceptHandler, quote: Quote) -> bool:
    within = list(ast.walk(handler))
    calls = set(map(callee, within))
    if "exit" in calls or any(isinstance(node, ast.Raise) for node in within):
        return False
    names = _names(handler.type) if handler.type else {"Exception"}
    prints_it = "print_exc" in calls or ("print" in calls and not quote.traced)
    if quote.error.type in names:
        return prints_it or not quote.traced
    # A session's script has handlers of our own, for the failures before its last.
    return prints_it and "Exception" in names and quote.passage.role is not Role.REPLY


def _names(node: ast.AST) -> set[str]:
    return {dotted(inner).rpartition(".")[2] for inner in ast.walk(node)}


def quoted_warning(passages: Sequence[Passage]) -> QuotedError | None:
    """The warning that a report shows, if its title complains of one."""
    title = next((p.text.partition("\n")[0] for p in passages if p.role is Role.PROSE), "")
    if not re.search(r"(?i)warn", title) or NEGATION.search(title) or "missing" in title.lower():
        return None
    shown = sorted(passages, key=lambda passage: not passage.is_output)
    found = next(filter(None, (WARNING.search(passage.text) for passage in shown)), None)
    if not found or not hasattr(builtins, found["type"]):
        return None
    message = found["message"].partition(" (Triggered internally")[0]
    return QuotedError("exception", found["type"], _message(message))
