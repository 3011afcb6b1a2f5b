import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.config import CompareSettings
from surefoot.decisions.comparison import Comparer, compare
from surefoot.decisions.decision import read_decision
from surefoot.embeddings.embedder import Embedder
from surefoot.errors import InputError, ModelError
from tests.decisions.labelled import call


@pytest.fixture
def no_embedder(monkeypatch):
    def refuse(self, texts):
        raise AssertionError("the embedder was not needed")

    monkeypatch.setattr(Embedder, "embed", refuse)


@pytest.mark.parametrize(
    ("replies", "groups", "agreement", "shape"),
    [
        ([], [], None, "unknown"),
        (["yes", "", None], [[0]], None, "unknown"),
        (["yes", "Yes."], [[0, 1]], 1.0, "stable"),
        (["no", "yes", "", "yes", "yes"], [[1, 3, 4], [0]], 0.75, "split"),
        (["z", "y", "x", "y", "z"], [[0, 4], [1, 3], [2]], 0.4, "scattered"),
    ],
)
def test_groups_agreement_and_shape(replies, groups, agreement, shape):
    found = compare(replies)
    assert (found.groups, found.agreement, found.shape) == (groups, agreement, shape)


def test_same_is_false_for_an_empty_reply():
    comparer = Comparer()
    assert comparer.same(call("a", {"n": 1}), call("a", {"n": 1.0}))
    assert not comparer.same({"content": ""}, {"content": ""})
    assert not comparer.same(call("a", {}), {"content": None})


@pytest.mark.parametrize(
    ("ignore", "shape"),
    [
        ("key", "stable"),
        ("pay.key", "stable"),
        ("meta.key", "stable"),
        ("pay.meta", "stable"),
        ("x.key", "split"),
    ],
)
def test_ignored_arguments(ignore, shape):
    replies = [call("pay", {"n": 1, "meta": {"key": key}}) for key in ("a", "b")]
    assert compare(replies, ignore=[ignore]).shape == shape


def test_an_ignored_field_may_be_absent():
    assert (
        compare(['{"spam": true, "confidence": 0.9}', '{"spam": true}'], ignore="confidence").shape
        == "stable"
    )


def test_arguments_named_as_prose():
    replies = [call("tag", {"topic": topic}) for topic in ("damaged parcel", "Broken package", "lost parcel")]
    assert compare(replies).shape == "scattered"
    assert compare(replies, prose=["tag.topic"]).groups == [[0, 1], [2]]


def test_parallel_calls_are_paired_by_meaning():
    def notes(*texts):
        return {"tool_calls": [call("log", {"note": text})["tool_calls"][0] for text in texts]}

    replies = [
        notes("Refunded $20.", "The parcel is late."),
        notes("The package is delayed.", "We refunded $20."),
        notes("Refunded $20.", "We refunded $20."),
    ]
    assert compare(replies).groups == [[0, 1], [2]]


def test_a_middle_reply_does_not_join_unlike_ones():
    def near(a, b):
        return abs(int(a["content"]) - int(b["content"])) <= 1

    for replies in itertools.permutations(["1", "2", "3", ""]):
        groups = [{replies[index] for index in group} for group in compare(replies, same=near).groups]
        assert groups in ([{"1", "2"}, {"3"}], [{"2", "3"}, {"1"}])


def test_own_comparison_replaces_the_built_in_one(no_embedder):
    comparer = Comparer(CompareSettings(same=lambda a, b: len(a["content"]) == len(b["content"])))
    assert comparer.compare([{"content": text} for text in ("cat", "dog", "Cat.")]).groups == [[0, 1], [2]]


def test_takes_the_sdks_message_objects():
    from litellm import Message
    from openai.types.chat import ChatCompletionMessage

    plain = call("refund", {"order": "A1"})
    plain["tool_calls"][0]["id"] = "call_1"
    typed = ChatCompletionMessage(**plain)
    replies = [plain, Message(**plain), typed, {"tool_calls": typed.tool_calls}, Message(content="No")]
    assert compare(iter(replies)).groups == [[0, 1, 2, 3], [4]]


@pytest.mark.parametrize(
    ("replies", "options", "message"),
    [
        ("yes", {}, "list of replies"),
        ({"content": "yes"}, {}, "list of replies"),
        (None, {}, "list of replies"),
        (["yes", 4], {}, "Reply 1 is of type int"),
        ([{"choices": []}], {}, r"choices\[0\].message"),
        ([{"label": "spam"}], {}, "JSON as a string"),
        ([{"content": 4}], {}, "must be a string"),
        ([{"tool_calls": "refund"}], {}, "must be a list"),
        ([], {"ignore": [1]}, "argument names"),
        ([], {"prose": 1}, "argument names"),
        ([], {"same": "equal"}, "must be a function"),
    ],
)
def test_nonsense_is_refused(replies, options, message):
    with pytest.raises(InputError, match=message):
        compare(replies, **options)


def test_equal_texts_and_conflicting_ones_need_no_embedder(no_embedder):
    text = "Your refund of $20 is on its way."
    replies = [text, text, text.replace("20", "30"), text.replace("is", "is not"), call("a", {})]
    assert compare(replies).groups == [[0, 1], [2], [3], [4]]


def test_a_missing_embedder_is_an_error_not_a_guess(tmp_path):
    replies = [{"content": f"The picture shows a {animal}."} for animal in ("cat", "dog")]
    with pytest.raises(ModelError, match="embedding model"):
        Comparer(embedder=str(tmp_path)).compare(replies)


@pytest.mark.slow
def test_import_and_exact_comparison_load_nothing_heavy():
    script = (
        "import sys; from surefoot.decisions.comparison import compare; compare(['a', '{}']);"
        "print(sorted({'torch', 'litellm', 'chromadb', 'numpy', 'scipy', 'onnxruntime'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("sentences", [60, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_difference_far_into_a_long_text_is_found(sentences):
    lead = "We went through the whole history of the billing and shipping teams. " * sentences
    endings = [
        "It goes to the billing team.",
        "It should go to the billing team.",
        "It goes to the shipping team.",
    ]
    assert compare([lead + ending for ending in endings]).groups == [[0, 1], [2]]


PIECES = [
    *(
        "```",
        "```python\n",
        "```js\n",
        "```bash\n",
        "```sql\n",
        "`",
        "{",
        "}",
        "[",
        "]",
        '{"a":',
        '"',
        "'",
        "\\",
    ),
    *("<think>", "</think>", "<tool_call>", "<function=f>", "<code>", "<answer>", "\\boxed{", "/*", "<<A\n"),
    *(
        "Thought: ",
        "Action: ",
        "Action Input: ",
        "Final Answer: ",
        "Answer: ",
        "f(",
        ")",
        "x = ",
        "SELECT a FROM ",
    ),
    *(
        "\n",
        " ",
        ". ",
        ", ",
        "?",
        "*",
        "1",
        "9:",
        "May ",
        "$",
        "-",
        "twenty ",
        "hundred ",
        "not ",
        "and ",
        "before ",
    ),
    *("from ", "by ", "un", "Bob ", "order ", "on", "please provide your ", "\ud800", "\x00", "好", "٣"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=40)
KEYS = [
    "content",
    "tool_calls",
    "function",
    "function_call",
    "custom",
    "name",
    "arguments",
    "text",
    "refusal",
]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=8,
)
messages = (
    st.dictionaries(st.sampled_from(KEYS), anything, max_size=3)
    | texts.map(lambda text: {"content": text})
    | anything.map(lambda value: call("f", {"note": value}))
)


@given(st.lists(messages, max_size=4))
def test_groups_partition_the_usable_replies_and_keep_copies_together(replies):
    groups = Comparer().compare(replies + replies).groups
    usable = [index for index, reply in enumerate(replies + replies) if read_decision(reply)]
    assert sorted(itertools.chain(*groups)) == usable
    assert all((index + len(replies)) % (2 * len(replies)) in group for group in groups for index in group)


@pytest.mark.parametrize("piece", PIECES, ids=ascii)
def test_long_runs_of_any_syntax_are_read(piece, monkeypatch):
    """A pattern that backtracks would run into the suite's timeout here."""
    monkeypatch.setattr(Embedder, "embed", lambda self, texts: np.eye(len(texts), 512, dtype=np.float32))
    text = "a" + piece * (200_000 // len(piece))
    groups = compare([text + "a", text[1:] + "b"]).groups
    assert 0 in itertools.chain(*groups)
