import tomllib
from pathlib import Path

import pytest

from surefoot.config import load_settings
from surefoot.errors import InputError

ROOT = Path(__file__).parents[1]


def test_arguments_then_variables_then_the_file(tmp_path, monkeypatch):
    text = "[probe]\r\nrate = 0.1\r\nsamples = 7\r\nqueue = 9\r\n"
    (tmp_path / "surefoot.toml").write_bytes(text.encode("utf-8-sig"))
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0.2")
    monkeypatch.setenv("SUREFOOT_PROBE__SAMPLES", "8")
    probe = load_settings(probe={"rate": 0.3}).probe
    assert (probe.rate, probe.samples, probe.queue, probe.temperature) == (0.3, 8, 9, 0.5)


@pytest.mark.parametrize(
    ("arguments", "variables", "file", "message"),
    [
        ({"probe": {"rat": 1}}, {}, "", "Did you mean 'probe.rate'"),
        ({}, {}, "[injct]\nmode = 'on'", "Did you mean 'inject'"),
        ({}, {"SUREFOOT_PROBE_RATE": "1"}, "", "Did you mean SUREFOOT_PROBE__RATE"),
        ({}, {"SUREFOOT_PROBE__RATE": "5"}, "", "'probe.rate'.*less than or equal to 1"),
        ({}, {"SUREFOOT_MODELS": "[oops"}, "", "not valid JSON"),
        ({}, {"SUREFOOT_CONFIG": "missing.toml"}, "", "missing.toml"),
        ({}, {}, "[probe\n", "surefoot.toml.*line 1"),
        ({"upstream": "localhost:8080"}, {}, "", "base URL"),
        ({"upstream": "http://me:pass/word@example.com"}, {}, "", "'upstream': expected a base URL"),
        ({"compare": {"same": "no.such:function"}}, {}, "", "cannot import"),
        ({"embedder": "no.such:function"}, {}, "", "'embedder': cannot import"),
        ({"embedder": "math:pi"}, {}, "", "'embedder': expected .* a function"),
        ({"embedder": 7}, {}, "", "'embedder': expected .* a function"),
        ({}, {"SUREFOOT_EMBEDDER": "litellm:"}, "", "'embedder': expected a model's name"),
    ],
)
def test_a_mistake_says_what_to_do(tmp_path, monkeypatch, arguments, variables, file, message):
    (tmp_path / "surefoot.toml").write_text(file)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=message):
        load_settings(**arguments)


@pytest.mark.parametrize("name", ["INPUT", "TEST_DATA", "RUN", "TASK", "ARM", "URL"])
def test_variables_that_are_no_settings_are_let_be(monkeypatch, name):
    monkeypatch.setenv(f"SUREFOOT_{name}", "x")
    assert load_settings().probe.rate == 0.02


@pytest.mark.parametrize("name", ["development", "production"])
def test_the_shipped_settings_load(monkeypatch, name):
    path = ROOT / "configs" / f"{name}.toml"
    monkeypatch.setenv("SUREFOOT_CONFIG", str(path))
    settings, written = load_settings(), tomllib.loads(path.read_text())
    assert (settings.probe.rate, settings.inject.mode) == (written["probe"]["rate"], "ab")


@pytest.mark.parametrize("name", ["intfloat/e5-small-v2", r"C:\models\mini", "./mini:v2", "123"])
def test_any_other_embedder_is_a_model_or_a_folder(monkeypatch, name):
    monkeypatch.setenv("SUREFOOT_EMBEDDER", name)
    assert (type(embedder := load_settings().embedder), embedder) == (str, name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_may_have_a_byte_order_mark(encoding):
    Path("surefoot.toml").write_text('agent = "Łódź"', encoding=encoding)
    assert load_settings().agent == "Łódź"
