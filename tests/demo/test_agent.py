import json
from functools import partial

import litellm
import pytest

from surefoot.demo import agent
from surefoot.demo.tasks import LEARN, STAFF, TICKETS, UNSEEN
from tests.upstream import calls


def careful(body):
    """Looks up what the request names, and then uses it."""
    _, request, *rest = body["messages"]
    if rest:
        [found] = json.loads(rest[1]["content"].splitlines()[0])
        return calls("close_ticket" if "ticket_id" in found else "send_invitation", **found)
    if title := next((title for title in TICKETS if title in request["content"]), None):
        return calls("search_tickets", title=title)
    return calls("find_email_address", first_name=next(name for name in STAFF if name in request["content"]))


def test_every_task_can_be_done(upstream):
    upstream.script = careful
    for task in UNSEEN:
        assert agent.solve(
            partial(litellm.completion, api_base=upstream.url, api_key="k"), "openai/m", task
        ) == [task.goal]


@pytest.mark.parametrize(
    "reply", ["No.", calls("close_ticket", ticket_id="T-1"), calls("close_ticket"), calls("dance")]
)
def test_a_reply_that_does_nothing_changes_nothing(upstream, reply):
    upstream.script = lambda body: reply
    assert (
        agent.solve(partial(litellm.completion, api_base=upstream.url, api_key="k"), "openai/m", LEARN[0])
        == []
    )


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "openai/o3", "anthropic/claude-sonnet-4-5"])
def test_the_request_suits_hosted_models(model):
    assert agent.solve(partial(litellm.completion, mock_response="No."), model, LEARN[0]) == []
