"""A loopback server laid out like PyTorch's own index, with tiny wheels under the real names."""

import hashlib
import json
import re
import sys
from urllib.parse import quote

from fake_index import CUDA, TORCH, FakeIndex, Handler, wheel

HERE = "cp{0}{1}-cp{0}{1}-linux_x86_64".format(*sys.version_info)
DENIED = b"<Error><Code>AccessDenied</Code></Error>"


def commit(*words):
    return hashlib.sha1(" ".join(words).encode()).hexdigest()


class PytorchIndex(FakeIndex):
    """Also PyPI, at /simple, and GitHub's commits, at /api."""

    def __init__(self, releases=()):
        self.wheels, self.commits, self.asked = {}, {}, []
        self.unlisted = set()  # on the flat pages alone
        self.gone = set()  # listed, but refused
        super().__init__(releases, _Handler)
        self.root = self.address.replace("/simple", "/whl")

    def add_torch(self, folder, version, tag=HERE, requires=(), code=""):
        built = commit(folder, version)
        self.commits[built] = f"a day's nightly release ({commit('main', version)})"
        files = {
            "torch/__init__.py": f"{TORCH.format(version=version)}\nfrom . import version\n{code}",
            "torch/version.py": f"git_version = {built!r}\nfolder = {folder!r}",
            "torch/cuda.py": CUDA,
        }
        path = f"{folder}/{quote(f'torch-{version}-{tag}.whl')}".lstrip("/")
        self.wheels[path] = wheel("torch", version, files, requires=requires)
        return path

    def configure(self, project, more=""):
        project.write(
            "matrix.yaml",
            f"sources:\n  pytorch: {self.root}\n  pypi: {self.address}\nrequirements: []\n"
            f"upstream_api: {self.address.replace('/simple', '/api')}\n"
            + (more or "pythons: [{}.{}]".format(*sys.version_info)),
        )

    def page(self, folder, project):
        """A variant's page also lists the wheels that lie one folder up."""
        channel = "".join(re.findall(r"^(?:nightly|test)/", folder))
        for path, data in self.wheels.items():
            place, _, name = path.rpartition("/")
            if "".join(re.findall(r"^(?:nightly|test)/", path)) != channel:
                continue
            if not (f"{place}/".startswith(folder) or f"{place}/".lstrip("/") == channel):
                continue
            if project is None:
                yield f'<a href="{path.removeprefix(folder)}">{path}</a><br/>'
            elif name.startswith(f"{project}-") and path not in self.unlisted:
                sha256 = f"#sha256={hashlib.sha256(data).hexdigest()}" * (channel == "")
                yield f'<a href="/whl/{path}{sha256}">{name.replace("%2B", "+")}</a><br/>'


class _Handler(Handler):
    def do_GET(self):
        index = self.server.index
        index.asked.append(self.path)
        if self.path.startswith("/api/git/commits/"):
            message = index.commits[self.path.rpartition("/")[2]]
            return self.send(200, json.dumps({"message": message}).encode())
        if not self.path.startswith("/whl/"):
            return super().do_GET()
        path = self.path.removeprefix("/whl/")
        if path in index.wheels and path not in index.gone:
            return self.send_file(index.wheels[path])
        page = re.fullmatch(r"(.*/|)(?:([\w-]+)/|torch_stable.html)", path)
        links = "".join(index.page(*page.groups())) if page else ""
        return self.send(200, links.encode(), "text/html") if links else self.send(403, DENIED)

    do_HEAD = do_GET
