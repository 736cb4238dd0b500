import pytest

from torchwhen.common.errors import BadInput
from torchwhen.releases.configuration import load_config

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


NESTED = "releases: minors\ndevices: [cpu]\nsources:\n  pytorch: https://a.test/X\n  pypi: auto\n"


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{NESTED}```\n",
        NESTED.replace("  ", "\t"),
        NESTED.replace("  pytorch", "\tpytorch"),
        NESTED.replace("  pypi", "\tpypi"),
        NESTED.replace(" ", "\xa0"),
        NESTED.replace("minors", "Minors.").replace("cpu", "CPU").replace("auto", "Auto"),
        NESTED.replace("cpu", "\uff43\uff50\uff55"),
        NESTED.replace("cpu", "\u201ccpu\u201d").replace("auto", "\u2018auto\u2019"),
    ],
)
def test_a_file_typed_another_way_reads_the_same(tmp_path, text):
    config = load(tmp_path, text)
    assert config == load(tmp_path, NESTED)
    assert config.sources["pytorch"] == "https://a.test/X"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```\ntimout: 5\n```\n", "line 2: unknown key"),
        ("sources:\n  pytorch:\n\tpypi: auto\n", "line 3: the tab's depth is unclear"),
    ],
)
def test_tidying_keeps_line_numbers_and_does_not_guess(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        load(tmp_path, text)
