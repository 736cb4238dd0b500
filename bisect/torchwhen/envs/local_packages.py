"""`--with .[test]`: a package that is a folder or a wheel on this machine."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchwhen.cases.project import read_pyproject, requires_python, take_snapshot
from torchwhen.common.errors import BadInput
from torchwhen.common.files import fingerprint, typed_path
from torchwhen.model.needs import LOCAL, LocalPackage, Snapshot

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:import|from) +(\w+)")
_DEFAULT_BUILD_REQUIREMENTS = ("setuptools", "wheel")


def read_local_package(text: str) -> LocalPackage:
    parts = LOCAL.fullmatch(text.strip())
    assert parts
    path = typed_path(parts["path"]).resolve()
    extras = tuple(sorted(map(canonicalize_name, re.findall(r"[^\s,]+", parts["extras"] or ""))))
    if path.suffix == ".whl" and path.is_file():
        if path.name.startswith("torch-"):
            raise BadInput(f"--with {text}: give your own torch as --good, --bad or --releases.")
        return LocalPackage(Snapshot(path, fingerprint(path) or "", ()), extras)
    if not any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise BadInput(
            f"--with {text}: it is no wheel, nor a folder with pyproject.toml or setup.py."
        )
    settings = read_pyproject(path)
    try:
        wanted = settings.get("build-system", {}).get("requires", _DEFAULT_BUILD_REQUIREMENTS)
        builders = [each for each in map(Requirement, wanted) if not is_torch(each)]
    except (InvalidRequirement, TypeError, AttributeError) as error:
        raise BadInput(f"--with {text}: its pyproject.toml has a mistake: {error}") from None
    setup = (path / "setup.py").read_bytes() if (path / "setup.py").is_file() else b""
    imported = set(map(bytes.decode, _IMPORT.findall(setup)))
    compiles = len(builders) < len(wanted) or "torch" in imported
    source = take_snapshot(path)
    own = (f for f in source.files if f.suffix == ".py" and Path(f.parts[0]).stem in imported)
    needs_torch = compiles or any(b"torch" in _IMPORT.findall((path / f).read_bytes()) for f in own)
    torch_builders = (*map(str, builders), "wheel") if needs_torch else None
    return LocalPackage(source, extras, requires_python(path), torch_builders, compiles)


def is_torch(requirement: Requirement) -> bool:
    return canonicalize_name(requirement.name) == "torch"
