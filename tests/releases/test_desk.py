"""What a release learned about a write still holds, and for the same customers."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.desk.study import Desk
from tests.releases.record_desk import SEED, VIEWS
from tests.releases.test_promises import known_to


@pytest.mark.parametrize(
    "kept", sorted(Path(__file__).parent.glob("*/desk.zip")), ids=lambda it: it.parent.name
)
def test_its_conditions_and_probes_open_whole(kept, data, cli, open_surefoot):
    shutil.unpack_archive(kept, data)
    then = json.loads(kept.with_suffix(".json").read_text())
    now = {name: cli(*words).json for name, words in VIEWS.items()}
    assert known_to(then["guidelines"], now["guidelines"]) == then["guidelines"]
    assert known_to(then["points"]["points"], now["points"]["points"]) == then["points"]["points"]
    served = Desk(open_surefoot(), SEED + 1).serve(30)
    assert (served.guided > 5, served.misled) == (True, 0)
