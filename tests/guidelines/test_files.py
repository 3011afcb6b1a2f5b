import pytest

from tests.guidelines.conftest import RIGHT


@pytest.mark.sqlite
def test_export_and_import_lose_nothing(world, learn, cli, add_guideline, tmp_path):
    world.record(RIGHT, passed=True)
    learn()
    cli("guidelines", "retire", add_guideline("No: yes\n# ünïcode", "1.10"))
    (tmp_path / "all.yaml").write_text(cli("guidelines", "export").out, encoding="utf-8")

    assert "2 new" in cli("guidelines", "import", "all.yaml", "--data", "other").out
    assert "0 new" in cli("guidelines", "import", "all.yaml", "--data", "other").out
    assert (
        cli("guidelines", "list", "--json", "--data", "other").json
        == cli("guidelines", "list", "--json").json
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_of_ones_own(cli, tmp_path, encoding):
    (tmp_path / "own.yaml").write_bytes("- text: Say café.\r\n  when: ordering coffee\r\n".encode(encoding))
    for _ in range(2):
        assert cli("guidelines", "import", "own.yaml").code == 0
    [guideline] = cli("guidelines", "list", "--json").json
    assert (guideline["text"], guideline["when"], guideline["status"]) == (
        "Say café.",
        ["ordering coffee"],
        "active",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- {text: a, when: b}\n- {text: c}", "guideline 2: when"),
        ("- {text: a, when: b, staus: active}", "staus"),
        ("- text: [", "line"),
        ("just words", "list of guidelines"),
        ("{format_version: 2, guidelines: []}", "newer"),
        ("&loop [*loop]", "levels"),
        ("[" * 500, "levels"),
    ],
)
def test_a_bad_file_imports_nothing(cli, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    result = cli("guidelines", "import", "bad.yaml")
    assert (result.code, message in result.err) == (2, True), result.err
    assert cli("guidelines", "list", "--json").json == []


@pytest.mark.parametrize(
    "arguments", [["add", " ", "--when", "x"], ["add", "x" * 2001, "--when", "x"], ["retire", "g0"]]
)
def test_bad_arguments_exit_2(cli, arguments):
    result = cli("guidelines", *arguments)
    assert (result.code, result.err.startswith("Error: ")) == (2, True)
