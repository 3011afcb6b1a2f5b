import re
from collections import Counter
from itertools import combinations

import pytest

from surefoot.demo.agent import TOPICS
from surefoot.demo.tasks import DEV, LEARN, UNSEEN

ALL = LEARN + DEV + UNSEEN


@pytest.mark.parametrize("split", [LEARN, DEV, UNSEEN])
def test_each_split_holds_every_kind_and_topic_equally(split):
    assert len(split) >= 30
    assert Counter(task.topic for task in split) == dict.fromkeys(TOPICS, len(split) / len(TOPICS))
    kinds = {task.kind for task in ALL}
    assert Counter(task.kind for task in split) == dict.fromkeys(kinds, len(split) / len(kinds))


def test_no_task_repeats_or_nearly_copies_another():
    assert len({task.id for task in ALL}) == len(ALL)
    words = [set(re.findall(r"[\w']+", task.message.lower())) for task in ALL]
    assert max(len(one & other) / len(one | other) for one, other in combinations(words, 2)) < 0.5
