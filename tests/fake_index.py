"""A real HTTP index on loopback, serving tiny wheels that pass for torch."""

import base64
import hashlib
import io
import json
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution

RELEASES = ["1.0.0", "1.1.0", "1.2.0", "1.2.1", "1.3.0", "1.4.0", "1.5.0", "1.5.1", "2.0.0"]

# Enough for the health check. Scripts branch on V.
TORCH = """
import ctypes
import re
from . import cuda

__version__ = "{version}"
V = tuple(map(int, re.findall(r"\\d+", __version__)[:3]))


class _Anything:
    def __call__(self, *args):
        return self

    def __getattr__(self, name):
        return self


nn = autograd = ones = manual_seed = get_rng_state = initial_seed = _Anything()


def segfault():
    ctypes.string_at(0)


def check_arguments():
    assert False, "torch's own assertion"


if V >= (1, 3):
    def added_in_1_3():
        pass

if V < (1, 5):
    def removed_in_1_5():
        pass
"""
CUDA = """
def is_available():
    return False


def _lazy_init():
    raise RuntimeError("no driver")
"""
CONFIG = """
import os


def show():
    here = os.path.dirname(__file__)
    print("GPU code present:", os.path.exists(os.path.join(here, "lib", "libtorch_cuda.so")))
"""


def wheel(name, version, files, *, wrong_hash_for=None, requires=()):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    buffer, record = io.BytesIO(), [f"{info}/RECORD,,"]
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            archive.writestr(path, data)
            digest = hashlib.sha256(data + b"x" * (path == wrong_hash_for)).digest()
            encoded = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            record.append(f"{path},sha256={encoded},{len(data)}")
        archive.writestr(f"{info}/RECORD", "\n".join(record))
    return buffer.getvalue()


def torch_wheel(version, *, says=None, gpu_code=b"GPU", **options):
    files = {
        "torch/__init__.py": TORCH.format(version=says or version),
        "torch/lib/libtorch_cuda.so": gpu_code,
        "torch/cuda.py": CUDA,
        "torch/__config__.py": CONFIG,
    }
    return wheel("torch", version, files, **options)


class FakeIndex:
    def __init__(self, releases=RELEASES, handler=None):
        self.files = {}
        self.uploaded = {}  # by file name; an index with none answers in HTML, as old mirrors do
        self.ranges = True
        self.failures_left = 0
        self.sent_bytes = 0
        for version in releases:
            self.add("torch", version, torch_wheel(version))
        for version in ("1.0", "2.0"):
            self.add("helper", version, wheel("helper", version, {"helper.py": f"V = {version}"}))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler or Handler)
        self._server.index = self
        self.address = f"http://127.0.0.1:{self._server.server_port}/simple"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def add(self, name, version, data, uploaded=None):
        self.files[file := f"{name}-{version}-py3-none-any.whl"] = data
        if uploaded:
            self.uploaded[file] = f"{uploaded}T00:00:00Z"

    def add_installed(self, *names):
        """Serve packages of the environment that the tests run in."""
        for found in map(distribution, names):
            own = (f for f in found.files if f.suffix != ".pyc" and f.parts[0] != "..")
            files = {str(f): f.read_binary() for f in own if f.name not in ("RECORD", "INSTALLER")}
            data = wheel(found.name.lower(), found.version, files, requires=found.requires or ())
            self.add(found.name.lower(), found.version, data)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server.index, self.path.strip("/").split("/")[-1]
        if self.path.startswith("/simple/") and index.uploaded:
            return self.send_dated_listing(name)
        if self.path.startswith("/simple/"):
            links = [
                f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
                for file, data in index.files.items()
                if file.startswith(f"{name}-")
            ]
            return self.send(200 if links else 404, "".join(links).encode(), "text/html")
        if name not in index.files:
            return self.send(404, b"")
        if index.failures_left:
            index.failures_left -= 1
            return self.send(503, b"", **{"Retry-After": "0"})
        return self.send_file(index.files[name])

    def send_dated_listing(self, name):
        index = self.server.index
        files = [
            {
                "filename": file,
                "url": f"/files/{file}",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
                "upload-time": index.uploaded.get(file, "2015-01-01T00:00:00Z"),
            }
            for file, data in index.files.items()
            if file.startswith(name.replace("-", "_") + "-")
        ]
        body = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files})
        self.send(200 if files else 404, body.encode(), "application/vnd.pypi.simple.v1+json")

    def send_file(self, data):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not (wanted and self.server.index.ranges):
            return self.send(200, data)
        start, end = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        sent = {"Content-Range": f"bytes {start}-{end}/{len(data)}"}
        return self.send(206, data[start : end + 1], **sent)

    do_HEAD = do_GET

    def send(self, status, body, kind="application/octet-stream", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.index.sent_bytes += len(body)
            self.wfile.write(body)

    def log_message(self, *_):
        pass
