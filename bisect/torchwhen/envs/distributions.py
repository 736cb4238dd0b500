"""Which package to install for a module that is missing, and when to install none."""

import re
import sys

from packaging.utils import canonicalize_name

from torchwhen.envs.contents import is_gpu_package

_NAMED_OTHERWISE = {
    "absl": "absl-py",
    "attr": "attrs",
    "Bio": "biopython",
    "box": "python-box",
    "bs4": "beautifulsoup4",
    "cpuinfo": "py-cpuinfo",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",  # the usual one needs a desktop's libraries
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "git": "gitpython",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "hydra": "hydra-core",
    "ignite": "pytorch-ignite",
    "imblearn": "imbalanced-learn",
    "jwt": "pyjwt",
    "lightning_fabric": "pytorch-lightning",
    "mpl_toolkits": "matplotlib",
    "open_clip": "open-clip-torch",
    "OpenSSL": "pyopenssl",
    "ot": "pot",
    "PIL": "pillow",
    "pkg_resources": "setuptools<81",  # later ones dropped it
    "pylab": "matplotlib",
    "pyro": "pyro-ppl",
    "pywt": "pywavelets",
    "ruamel": "ruamel-yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "skopt": "scikit-optimize",
    "tree": "dm-tree",
    "umap": "umap-learn",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
# Each of these is on PyPI, or could be, as something else than what the script means.
_PART_OF_TORCH = "torch torchgen functorch caffe2 nvfuser pytorch"
_NAMESPACES = "google azure backports cuda nvidia"
_IN_OTHER_PYTHONS = """
    aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils
    dummy_threading formatter imghdr imp lib2to3 macpath mailcap msilib nis nntplib ossaudiodev
    parser pipes profiling smtpd sndhdr spwd sunau symbol telnetlib uu xdrlib
    ConfigParser Queue StringIO Tkinter commands cPickle cStringIO httplib thread urllib2 urlparse
"""
_USUALLY_THE_USERS_OWN = """
    app args attention backbone base cfg clip common config configs constants core data dataloader
    dataset decoder demo encoder engine eval example examples helpers layer layers lib libs loader
    logger loss losses main metrics misc model modeling models module modules net nets network
    networks ops optim options params preprocess repro resnet run script scripts settings src test
    tests tools train trainer training transformer transforms unet util utilities utils vgg
"""
_NEVER = sys.stdlib_module_names.union(
    *map(str.split, (_PART_OF_TORCH, _NAMESPACES, _IN_OTHER_PYTHONS, _USUALLY_THE_USERS_OWN))
)


def requirement_for(module: str) -> str | None:
    """None if no package of an index should be taken for the module."""
    top, *below = module.split(".")
    for name in (".".join([top, *below[:1]]), top):
        if name in _NAMED_OTHERWISE:
            return _NAMED_OTHERWISE[name]
    is_a_name = re.fullmatch(r"[A-Za-z]\w*[A-Za-z0-9]", top, re.ASCII)
    if not is_a_name or top in _NEVER or re.match(r"(my|your|test)_", top):
        return None
    package = canonicalize_name(top)
    return None if is_gpu_package(package) else package
