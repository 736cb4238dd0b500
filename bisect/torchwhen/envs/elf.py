"""What a shared library needs and provides."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_WEAK, _OBJECT, _THREAD_LOCAL = 2, 1, 6
_EXECUTABLE = 1


@dataclass(frozen=True)
class Import:
    name: str
    kind: str  # function, data or thread-local
    weak: bool
    library: str | None  # known only for a versioned symbol
    version: str | None


@dataclass(frozen=True)
class Linkage:
    needed: tuple[str, ...]
    imports: tuple[Import, ...]
    exports: frozenset[str]


def libraries(root: Path) -> list[Path]:
    return [path for path in sorted(root.rglob("*.so*")) if _is_elf(path)]


def needed_by(path: Path) -> tuple[str, ...]:
    with path.open("rb") as stream:
        elf: Any = ELFFile(stream)
        dynamic = elf.iter_segments("PT_DYNAMIC")
        return tuple(tag.needed for segment in dynamic for tag in segment.iter_tags("DT_NEEDED"))


def read_linkage(path: Path) -> Linkage:
    with path.open("rb") as stream:
        elf: Any = ELFFile(stream)
        sections = {section["sh_type"]: section for section in elf.iter_sections()}
        versions: dict[int, tuple[str, str]] = {}
        if "SHT_GNU_verneed" in sections:
            for library, wanted in sections["SHT_GNU_verneed"].iter_versions():
                versions |= {entry["vna_other"]: (library.name, entry.name) for entry in wanted}
        table = sections["SHT_DYNSYM"]
        symbols, names = table.data(), table.stringtable.data()
        versym = sections.get("SHT_GNU_versym")
        numbers = memoryview(versym.data()).cast("H") if versym else None
    imports, exports = [], set()
    # pyelftools takes seconds to iterate over libtorch_cpu's symbols.
    for index, (offset, info, section) in enumerate(_SYMBOL.iter_unpack(symbols)):
        name = names[offset : names.index(0, offset)].decode()
        if section:
            exports.add(name)
        elif name:
            origin = versions.get(numbers[index] & 0x7FFF if numbers else 0, (None, None))
            kind = {_OBJECT: "data", _THREAD_LOCAL: "thread-local"}.get(info & 15, "function")
            imports.append(Import(name, kind, info >> 4 == _WEAK, *origin))
    return Linkage(needed_by(path), tuple(imports), frozenset(exports))


def clear_executable_stack(path: Path) -> None:
    """glibc 2.41 refuses to load the libraries of torch 1.10 to 1.12, which ask for one."""
    with path.open("r+b") as stream:
        elf: Any = ELFFile(stream)
        for index in range(elf.num_segments()):
            position = elf["e_phoff"] + index * elf["e_phentsize"]
            stream.seek(position)
            header = elf.structs.Elf_Phdr.parse_stream(stream)
            if header.p_type == "PT_GNU_STACK" and header.p_flags & _EXECUTABLE:
                header.p_flags &= ~_EXECUTABLE
                stream.seek(position)
                stream.write(elf.structs.Elf_Phdr.build(header))


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"
