"""The effect benchmark's model, arms and verdicts, with a scripted server."""

import json
from collections import Counter

import httpx
import litellm
import pytest

from benchmarks.effect import figures, llama, plain
from benchmarks.effect.journal import Journal
from benchmarks.effect.study import Study
from benchmarks.effect.tasks import tasks
from surefoot.config import load_settings
from surefoot.embedder import shared_embedder

ASKED = [{"role": "user", "content": "Which?"}]
CHOICES = ["It is red .", "It is dark blue .", "It is dark green ."]


class Server:
    """Its tokens are words, and `weight(prompt, word)` is how likely each is."""

    def __init__(self):
        self.words, self.computed = [], 0
        self.weight = lambda prompt, word: {"red": 1, "dark": 3}.get(word, 1)

    def post(self, path, json):
        return httpx.Response(200, json=self._answer(path, json), request=httpx.Request("POST", path))

    def _answer(self, path, body):
        if path == "/tokenize":
            words = body["content"].split()
            self.words += [word for word in words if word not in self.words]
            return {"tokens": [self.words.index(word) for word in words]}
        if path == "/apply-template":
            return {"prompt": json.dumps(body["messages"])}
        self.computed += 1
        if path == "/completion":
            weights = {at: self.weight(body["prompt"][0], self.words[at]) for at, _ in body["logit_bias"]}
            top = [{"id": at, "prob": weight / sum(weights.values())} for at, weight in weights.items()]
            return {"completion_probabilities": [{"top_probs": top}]}
        return {"choices": [{"message": {"content": "When in doubt, think."}, "finish_reason": "stop"}]}


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setattr(httpx.Client, "post", lambda _, path, json: server.post(path, json))
    monkeypatch.setattr(litellm, "custom_provider_map", list(litellm.custom_provider_map))
    return server


@pytest.fixture
def open_model(server, tmp_path):
    return lambda: llama.Llama("m", "http://127.0.0.1/v1", tmp_path / "answers.jsonl", seed=0)


def draws(model, count):
    reply = model.respond(ASKED, {"guided_choice": CHOICES, "n": count, "temperature": 1})
    return [choice["message"]["content"] for choice in reply["choices"]]


@pytest.mark.parametrize(
    ("temperature", "chances"), [(1, [0.25, 0.375, 0.375]), (0.5, [0.1, 0.45, 0.45]), (0, [0, 0.5, 0.5])]
)
def test_temperature_applies_at_each_branch(open_model, temperature, chances):
    assert open_model().chances(ASKED, CHOICES, temperature) == pytest.approx(chances)


def test_replies_are_fresh_draws_from_one_computation(open_model, server):
    model = open_model()
    first = draws(model, 2000)
    assert Counter(first)[CHOICES[0]] == pytest.approx(500, abs=60)
    assert draws(model, 50) != first[:50]
    model.begin("another")
    assert draws(model, 50) != first[:50]
    assert draws(open_model(), 50) == first[:50]
    assert server.computed == 2


def test_a_journal_survives_a_line_cut_short(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_text('["a", 1]\n["b", ')
    assert [Journal(path).once(key, lambda: 2) for key in "ab"] == [1, 2]
    assert Journal(path).entries == {"a": 1, "b": 2}


def test_a_study_learns_guides_and_resumes(open_model, server, tmp_path):
    task = tasks("learning", ["expenses"])[0]
    budget, verdict = (fact.value for fact in task.facts.values())

    def weight(prompt, word):
        sure = word.rstrip(".") == verdict or (word.rstrip(".") == budget and "<guidelines>" in prompt)
        return 1e6 if sure else 2 if word.rstrip(".") == budget else 1

    server.weight, model = weight, open_model()
    llama.register(model)

    def passes():
        study = Study(tmp_path, f"{llama.PROVIDER}/m", [task], model.begin)
        results = {arm: study.results(arm, [task], 20, "tuning") for arm in ("control", "plain", "surefoot")}
        assert study.guided_runs("surefoot", results["surefoot"]) == 20
        assert study.guided_runs("surefoot", study.experience("surefoot")) == 0
        assert study.lessons("plain")["guidelines"] == 1
        assert study.guided_runs("no_outcomes", study.results("no_outcomes", [task], 5, "tuning")) == 0
        assert study.lessons("no_outcomes")["runs"] <= 2 < study.lessons("surefoot")["runs"]
        return {arm: figures.passes(runs[task.name]) for arm, runs in results.items()}

    first = passes()
    assert first["surefoot"] == 20
    assert 3 < first["control"] < 17
    recorded = (tmp_path / "journal.jsonl").read_text()
    assert passes() == first
    assert (tmp_path / "journal.jsonl").read_text() == recorded


def test_the_plain_method_puts_each_message_s_nearest_guideline_in_the_system_prompt():
    guidelines = [
        {"when": "I want my money back", "text": "Refund."},
        {"when": "The vase is smashed", "text": "Scrap."},
        {"when": "Send a larger size", "text": "Swap."},
    ]
    complete = plain.guided(lambda messages: messages, guidelines, shared_embedder(load_settings().embedder))
    heard = [{"role": "user", "content": text} for text in ("Pay me back", "The vase is in pieces")]
    sent = complete(messages=[{"role": "system", "content": "Help."}, *heard])
    assert sent == [{"role": "system", "content": "Help.\n\nGuidelines:\n- Refund.\n- Scrap."}, *heard]


def runs(*passes, of=5):
    return {f"t{at}": [{"passed": run < count} for run in range(of)] for at, count in enumerate(passes)}


def verdicts(control, ours, other, fresh=((), ()), foreign=5):
    results = {"control": runs(*control), "surefoot": runs(*ours), "plain": runs(*other)}
    again = {"control": runs(*fresh[0], of=20), "surefoot": runs(*fresh[1], of=20)}
    return [
        row.endswith("| met |")
        for row in figures.targets_table(results, again, foreign, 100).splitlines()[2:]
    ]


def test_every_target_can_be_met_and_missed():
    assert verdicts([4] * 20, [5] * 20, [4] * 20, fresh=([18], [16])) == [True] * 6
    assert verdicts([4] * 20, [3] * 20, [4] * 20, fresh=([18], [9]), foreign=6) == [False] * 6


def test_a_large_gain_on_a_few_tasks_is_not_enough():
    assert not verdicts([4, 4, 5], [5, 4, 5], [4, 4, 5])[0]


def test_a_drop_of_three_passes_is_suspect():
    assert figures.suspects(runs(5, 5, 3, 0), runs(3, 2, 0, 5)) == ["t1", "t2"]
