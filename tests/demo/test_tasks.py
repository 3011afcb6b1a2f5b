from surefoot.demo.tasks import DEV, LEARN, UNSEEN


def test_no_two_tasks_share_a_name_a_request_or_an_answer():
    tasks = LEARN + DEV + UNSEEN
    for part in ("id", "request", "goal"):
        assert len({getattr(task, part) for task in tasks}) == len(tasks) == 20
