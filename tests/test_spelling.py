"""A letter written whole, or as a base and its marks, is the same letter."""

import json
import unicodedata

from tests.scripted import Model, asker
from tests.upstream import says, user

SPELLINGS = [unicodedata.normalize(form, "Un café, s'il vous plaît") for form in ("NFC", "NFD")]


def test_both_name_one_task_and_are_stored_as_sent(sf, recorded):
    for text in SPELLINGS:
        asker(sf, Model())(user(text))
    runs = recorded(sf)
    assert len({each.run.task for each in runs}) == 1
    assert [each.steps[0].request.messages[0]["content"] for each in runs] == SPELLINGS


def test_a_file_saved_again_in_the_other_adds_nothing(cli, tmp_path, recorded):
    file = tmp_path / "runs.jsonl"
    for text in SPELLINGS:
        file.write_text(json.dumps({"messages": [user(text), says("Oui")]}), encoding="utf-8")
        assert cli("import", file).code == 0
    assert len(recorded()) == 1


def test_both_are_one_task_when_the_caller_names_it(sf, recorded):
    for text in SPELLINGS:
        with sf.run(task=text):
            pass
    assert [each.run.task for each in recorded(sf)] == [SPELLINGS[0]] * 2
