from contextlib import ExitStack

import pytest

from surefoot.config import ProbeSettings, load_settings
from surefoot.errors import BudgetError, ModelError
from surefoot.probing import budget as budgets
from surefoot.probing.budget import Budget, Left
from surefoot.probing.costs import estimate
from surefoot.probing.sampling import Sampler
from surefoot.protocols import CHAT
from surefoot.providers import Provider, prices
from surefoot.providers.routes import Routes
from surefoot.records import Request, Response, Spending, Step, Usage

REPLY = {"role": "assistant", "content": "ok"}
USAGE = Usage(100_000, 10)


def step_of(model, cost=None, usage=USAGE):
    request = Request("messages", model, messages=[{"role": "user", "content": "word " * 60_000}])
    return Step("run", request, Response(replies=[REPLY], usage=usage, cost=cost))


class Answers(Provider):
    def __init__(self, usage=USAGE, error=None):
        self.usage, self.error, self.calls = usage, error, 0

    def send(self, request, injections=()):
        self.calls += 1
        if self.error:
            raise self.error
        return Response(replies=[REPLY], usage=self.usage)


def exhaust(store, step, provider, purpose="trial", **limits):
    settings = ProbeSettings(**limits)
    sampler = Sampler(settings, Budget(settings, store.ledger), Routes(load_settings()))
    with pytest.raises(BudgetError) as refusal:  # noqa: PT012
        for _ in range(100):
            sampler.sample(step, provider, 2, purpose)
    return str(refusal.value)


@pytest.mark.parametrize(
    "provider",
    [Answers(), Answers(usage=None), Answers(error=ModelError("timed out", status=408))],
    ids=["answers", "gives no usage", "times out"],
)
@pytest.mark.parametrize(
    ("step", "calls", "setting"),
    [
        (step_of("gpt-4o"), 6, "daily_cost"),  # $0.25 a call
        (step_of("my-deployment", cost=0.25), 6, "daily_cost"),
        (step_of("gpt-4o-mini", cost=0.25), 6, "daily_cost"),  # a deployment named after a cheaper model
        (step_of("unpriced"), 8, "daily_tokens"),
        (step_of("unpriced", usage=None), 8, "daily_tokens"),
    ],
)
def test_the_cap_is_never_passed(store, step, calls, setting, provider):
    provider.calls = 0
    assert f"probe.{setting}" in exhaust(store, step, provider, daily_cost=1.9)
    assert provider.calls == calls


@pytest.mark.parametrize(
    ("model", "limit"),
    [("m", {"daily_calls": 10}), ("m", {"daily_tokens": 1_050_000}), ("gpt-4o", {"daily_cost": 2.6})],
)
def test_probes_leave_a_share_of_each_limit_for_learning(store, model, limit):
    probes, trials = Answers(), Answers()
    assert "leave 40% for learning" in exhaust(store, step_of(model), probes, "probe", **limit)
    exhaust(store, step_of(model), trials, **limit)
    assert (probes.calls, trials.calls) == (6, 4)


def test_calls_in_flight_count_in_other_processes(store):
    first, second = (Budget(ProbeSettings(), store.ledger) for _ in range(2))
    with first.reserve("trial", Spending(5, 1000, 6.0)) as reserved:
        assert second.left() == Left(2995, 4_999_000, 4.0)
        with pytest.raises(BudgetError):
            ExitStack().enter_context(second.reserve("trial", Spending(5, 1000, 6.0)))
        reserved.used = Spending(2, 100, 1.0)
    assert second.left("probe") == Left(1798, 2_999_900, 5.0)
    assert first.spent == Spending(2, 100, 1.0)


def test_a_reservation_is_handed_back_to_its_own_day(store, monkeypatch):
    monkeypatch.setattr(budgets, "current_day", lambda: "2000-01-01")
    with Budget(ProbeSettings(), store.ledger).reserve("trial", Spending(5, 1000, 6.0)):
        pass
    assert store.ledger.today() == Spending()


def test_an_estimate_counts_each_sample_with_no_cache():
    cached = step_of("gpt-4o", usage=Usage(100_000, 1000, cached=90_000))
    assert estimate(cached, 5) == Spending(5, 505_000, pytest.approx(1.3))
    assert estimate(step_of("unpriced"), 5) == Spending(5, 500_050, None)


@pytest.mark.parametrize(
    ("usage", "priority", "cost"),
    [
        ({"prompt_tokens": 100}, False, 100),
        ({"prompt_tokens": 100}, True, 300),
        ({"prompt_tokens": 2000}, False, 4000),
        ({"prompt_tokens": 100, "prompt_tokens_details": {"cache_write_tokens": 40}}, False, 110),
    ],
    ids=["plain", "priority", "long prompt", "cache write"],
)
def test_a_deployment_costs_what_its_model_does_with_any_surcharge(monkeypatch, usage, priority, cost):
    fresh = "input_cost_per_token"
    rates = {fresh: 1, f"{fresh}_above_1k_tokens": 2, f"{fresh}_priority": 3}
    rates |= {"cache_creation_input_token_cost": 1.25, "output_cost_per_token": 5}
    monkeypatch.setattr(prices, "price_table", lambda: {"behind": rates})
    body = {"model": "behind", "choices": [{"message": REPLY}], "usage": usage | {"completion_tokens": 0}}
    assert prices.add_list_price(CHAT.read_response(body), "prod", priority=priority).cost == cost
