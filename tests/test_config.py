import pytest

from torchwhen.config import load_config
from torchwhen.errors import BadInput

CLEAN = "releases: [1.10, 2.0.1]\ndevices: cpu  # é\nmemory: 2 GB\n"


def load(tmp_path, data):
    (tmp_path / "m.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_config(tmp_path / "m.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    config = load(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding))
    assert (config.releases, config.devices, config.memory) == ("1.10,2.0.1", ("cpu",), 2 * 10**9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ntimout: 5", "line 2: unknown key timout. Did you mean timeout?"),
        ("devices:\n  - cpu\n  - tpu", r"line 3: devices\[1\]"),
        ("timeout: -1", "line 1: timeout"),
        ("memory: 8", "with its unit"),
        ("timeout: 1\ntimeout: 2", "line 2: timeout is set twice"),
        ("releases: [1.0\n", "not valid YAML"),
        ("requirements:\n  - require: 'a b'", r"line 2: requirements\[0\].require"),
        ("a: &a [*a]", "levels"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_line(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        load(tmp_path, text)
