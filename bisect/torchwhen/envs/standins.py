"""Tiny libraries that take the place of the GPU libraries that a slim build leaves out."""

import ctypes
import platform
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from torchwhen.envs.elf import Import, libraries, read_linkage

_CORE = "libtorchwhen_standin.so"
_CORE_SOURCE = Path(__file__).with_name("standin.c")


class CannotStandIn(Exception):
    """The stand-ins could not be compiled."""


def are_possible() -> bool:
    return (sys.platform, platform.machine()) == ("linux", "x86_64") and bool(compiler())


def compiler() -> str | None:
    return shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")


def write_standins(root: Path, is_left_out: Callable[[str], bool], work: Path) -> list[str]:
    """Satisfy every link from a kept library to a left-out one. Returns the names made."""
    kept = {path.name: read_linkage(path) for path in libraries(root)}
    absent = {name for linkage in kept.values() for name in linkage.needed} - kept.keys()
    missing = sorted(filter(is_left_out, absent))
    if not missing:
        return []
    provided = frozenset().union(*(linkage.exports for linkage in kept.values()))
    system = [ctypes.CDLL(None), *_loadable(absent.difference(missing))]
    symbols: dict[str, dict[str, Import]] = defaultdict(dict)
    for linkage in kept.values():
        for symbol in linkage.imports if set(missing).intersection(linkage.needed) else ():
            if symbol.library in missing:
                symbols[symbol.library][symbol.name] = symbol
            elif not (
                symbol.version
                or symbol.weak
                or symbol.name in provided
                or symbol.name.lstrip("_").startswith("Py")
                or any(hasattr(library, symbol.name) for library in system)
            ):
                # An unversioned symbol does not say which library it is from.
                symbols[_CORE][symbol.name] = symbol
    folder = root / "torch" / "lib"
    core = [str(_CORE_SOURCE), "-l:libstdc++.so.6"]  # typeinfo points into the C++ runtime
    _compile(folder / _CORE, symbols[_CORE].values(), core, work)
    for name in missing:
        link = ["-Wl,--no-as-needed", str(folder / _CORE), "-Wl,-rpath,$ORIGIN", "-nostdlib"]
        _compile(folder / name, symbols[name].values(), link, work)
    return missing


def _loadable(names: Iterable[str]) -> list[ctypes.CDLL]:
    found = []
    for name in names:
        try:
            found.append(ctypes.CDLL(name))
        except OSError:
            continue
    return found


def _compile(target: Path, symbols: Iterable[Import], extra: list[str], work: Path) -> None:
    assembly = ['.section .note.GNU-stack,"",@progbits']
    versions: dict[str, list[str]] = defaultdict(list)
    for symbol in symbols:
        assembly.append(_definition(symbol))
        if symbol.version:
            versions[symbol.version].append(symbol.name)
    source, script = work / "standin.s", work / "standin.map"
    source.write_text("\n".join(assembly) + "\n")
    script.write_text("".join(f"{v} {{ {'; '.join(names)}; }};" for v, names in versions.items()))
    command = [compiler() or "cc", "-shared", "-fPIC", "-O1", "-o", str(target), str(source)]
    command += [f"-Wl,-soname,{target.name}", *extra]
    command += ["-Xlinker", f"--version-script={script}"] if versions else []
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CannotStandIn(done.stderr.strip()[-300:])


def _definition(symbol: Import) -> str:
    name = symbol.name
    if name.startswith("_ZTI"):
        # pybind11 reads a type's name from its typeinfo while the module is imported.
        head, body = ".data\n.type {0},@object", _TYPEINFO
    elif symbol.kind == "thread-local":
        head, body = '.section .tbss,"awT",@nobits\n.type {0},@object', _ZEROS
    elif symbol.kind == "data" or name.startswith(("_ZTV", "_ZTT")):
        head, body = ".bss\n.type {0},@object", _ZEROS
    else:
        handler = next(handler for pattern, handler in _HANDLERS if re.search(pattern, name))
        head, body = ".text\n.type {0},@function", _FUNCTION.replace("HANDLER", handler)
    template = f"{head}\n.globl {{0}}\n.balign 16\n{{0}}:\n{body}\n.size {{0}},.-{{0}}"
    return template.format(name, name.removeprefix("_ZTI"))


_ZEROS = ".zero 1024"
_TYPEINFO = '.quad _ZTVN10__cxxabiv117__class_type_infoE+16, 1f\n1: .asciz "{1}"'
_FUNCTION = 'lea 1f(%rip),%rsi\njmp HANDLER@PLT\n1: .asciz "{0}"'
# The function of standin.c that answers a symbol. From 2.13, import uses the first two's results.
_HANDLERS = (
    (r"^_ZN4c10d\d+get_\w+Ev$", "torchwhen_reference"),
    (r"^_ZN4c10d.*OptionsC[12]E", "torchwhen_constructor"),
    (r"", "torchwhen_zero"),
)
