import json
import socket

import pytest

from surefoot.records import Run
from tests.faults.trouble import locked
from tests.server.conftest import provider  # noqa: F401
from tests.server.provider import Raw

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]  # the checks load the embedder and Chroma


@pytest.fixture
def trouble(cli):
    """The exit code, and each check that is neither fine nor skipped."""

    def run(*options):
        result = cli("doctor", "--json", *options)
        report = json.loads(result.out)
        found = {
            check["name"]: check for check in report["checks"] if check["status"] in ("warning", "failed")
        }
        assert all(check["remedy"] for check in found.values())
        assert report["ok"] == (result.code == 0)
        return result.code, found

    return run


def test_a_sound_installation_costs_no_model_call_unless_asked(cli, trouble, provider, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SUREFOOT_UPSTREAM", provider.url)
    provider.script = lambda seen: Raw([b"{}"]) if seen.method == "GET" else "OK"
    assert trouble() == (0, {})
    assert [(seen.method, seen.path) for seen in provider.seen] == [("GET", "/v1/models")]
    assert "m answered: OK" in cli("doctor", "--call", "m").out


def test_bad_settings(trouble, tmp_path):
    (tmp_path / "surefoot.toml").write_text("[probe]\nrat = 1")
    code, found = trouble()
    assert (code, "probe.rate" in found["settings"]["detail"]) == (1, True)


def test_a_locked_store_with_records_waiting(trouble, store, data, monkeypatch):
    monkeypatch.setattr("surefoot.cli.diagnostics._LOCK_SECONDS", 0.05)
    store.database.open()
    store.spool.add([Run("r")])
    with locked(data):
        code, found = trouble()
    assert (code, list(found), "SQL shell" in found["store"]["remedy"]) == (1, ["store", "spool"], True)


def test_each_fault_is_found_whatever_the_others(trouble, data, tmp_path, monkeypatch):
    data.mkdir()
    (data / "surefoot.db").write_bytes(b"rubbish" * 1000)
    (data / "notes.txt").touch()
    data.chmod(0o755)
    monkeypatch.setenv("SUREFOOT_EMBEDDER", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://me:hunter2222@127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("SUREFOOT_UPSTREAM", address)
        monkeypatch.setenv("SUREFOOT_CHROMA__URL", address)
        code, found = trouble()
    assert (code, list(found)) == (1, ["store", "folder", "embedder", "index", "upstream"])
    assert "backup" in found["store"]["remedy"]
    assert "chmod 700" in found["folder"]["remedy"]
    assert "hunter2222" not in str(found)


@pytest.mark.parametrize(("key", "status"), [("wrong", "failed"), ("", "warning")])
def test_an_upstream_that_wants_a_key(trouble, provider, monkeypatch, key, status):  # noqa: F811
    monkeypatch.setenv("SUREFOOT_UPSTREAM", provider.url)
    monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", key)
    provider.script = lambda seen: Raw([b"{}"], 401)
    found = trouble()[1]["upstream"]
    assert (found["status"], "upstream_key" in found["remedy"]) == (status, True)


def test_a_listed_model_without_its_key(trouble, monkeypatch):
    monkeypatch.setenv("SUREFOOT_MODELS", '[{"name": "a", "model": "openai/a", "api_key_env": "A_API_KEY"}]')
    assert trouble()[1]["upstream"]["remedy"] == "Set A_API_KEY."
