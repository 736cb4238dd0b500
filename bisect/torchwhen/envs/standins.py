"""Tiny libraries that take the place of the GPU libraries that a slim build leaves out."""

import ctypes
import platform
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from torchwhen.envs.contents import is_gpu_library
from torchwhen.envs.tools import run_tool
lazy from torchwhen.envs.elf import Import, Linkage, libraries, read_linkage

_CORE = "libtorchwhen_standin.so"
_FURTHER_CORE = "libtorchwhen_further.so"
_GPU_SYMBOL = re.compile(r"(?i)cuda|cublas|cudnn|cusparse|nccl|^_*(THC|nv)")
_CORE_SOURCE = Path(__file__).with_name("standin.c")


class CannotStandIn(Exception):
    """The stand-ins could not be compiled."""


def are_possible() -> bool:
    return (sys.platform, platform.machine()) == ("linux", "x86_64") and bool(compiler())


def compiler() -> str | None:
    return shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")


def write_standins(root: Path, folder: Path, work: Path) -> None:
    """Satisfy every link from a library under `root` to a GPU library that was left out."""
    kept = _linkages([root])
    _write(kept, kept, folder, _CORE, work)


def write_further_standins(roots: list[Path], torch: Path, folder: Path, work: Path) -> None:
    """The same for packages on top of a slim torch. inside/slim.py loads these."""
    added = _linkages(roots)
    (folder := folder / "torchwhen_standins").mkdir()
    _write(added, _linkages([torch]) | added, folder, _FURTHER_CORE, work)


def _linkages(roots: list[Path]) -> dict[str, Linkage]:
    return {path.name: read_linkage(path) for root in roots for path in libraries(root)}


def _write(
    users: dict[str, Linkage], present: dict[str, Linkage], folder: Path, core_name: str, work: Path
) -> None:
    needed = {name for linkage in users.values() for name in linkage.needed}
    absent = needed - present.keys()
    missing = sorted(filter(is_gpu_library, absent))
    hollow = {*missing, *filter(is_gpu_library, needed - users.keys())}
    if not hollow:
        return
    provided = frozenset().union(*(linkage.exports for linkage in present.values()))
    system = [ctypes.CDLL(None), *_loadable(absent.difference(missing))]
    symbols: dict[str, dict[str, Import]] = defaultdict(dict)
    for linkage in users.values():
        for symbol in linkage.imports if hollow.intersection(linkage.needed) else ():
            if symbol.library in missing:
                symbols[symbol.library][symbol.name] = symbol
            elif not (
                symbol.version
                or symbol.weak
                or symbol.name in provided
                or symbol.name.lstrip("_").startswith("Py")
                or any(hasattr(library, symbol.name) for library in system)
                # A package that lacks one of torch's CPU symbols fails on a whole install too.
                or (users is not present and not _GPU_SYMBOL.search(symbol.name))
            ):
                # An unversioned symbol does not say which library it is from.
                symbols[core_name][symbol.name] = symbol
    core = [str(_CORE_SOURCE), "-l:libstdc++.so.6"]  # typeinfo points into the C++ runtime
    _compile(folder / core_name, symbols[core_name].values(), core, work)
    for name in missing:
        link = ["-Wl,--no-as-needed", str(folder / core_name), "-Wl,-rpath,$ORIGIN", "-nostdlib"]
        _compile(folder / name, symbols[name].values(), link, work)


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
    done = run_tool(command, work)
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
