import json
import pkgutil
from copy import deepcopy
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.config import SteadySettings
from surefoot.protocols import CHAT, MESSAGES, RESPONSES
from surefoot.records import Finding
from surefoot.steadying import checks
from surefoot.steadying.checks import Checker
from surefoot.telemetry.monitoring import Counters
from tests.steadying.desk import ASK, FOUND, GUESS, RULES, SEARCH, TOOLS, WON, batch, result, tool
from tests.upstream import calls, says, system, user


def check(reply, request, **settings):
    counters = Counters()
    checker = Checker(SteadySettings(**settings), counters)
    findings = checker.findings(checker.context(request), reply)
    assert counters.snapshot() == {}, "a check failed"
    return findings


def findings(reply, *messages, tools=TOOLS, **settings):
    return check(
        reply, CHAT.read_request({"messages": list(messages or (RULES, ASK)), "tools": tools}), **settings
    )


def kinds(*arguments, **options):
    return [finding.check for finding in findings(*arguments, **options)]


def test_every_module_is_listed_as_a_check():
    modules = sorted(module.name for module in pkgutil.iter_modules(checks.__path__))
    assert sorted(module.NAME for module in checks.CHECKS) == modules


def test_a_new_check_needs_only_to_be_listed(monkeypatch):
    def forbid(context, actions):
        return [Finding("forbidden", action.call.name, "Do not.") for action in actions]

    monkeypatch.setattr(checks, "CHECKS", [*checks.CHECKS, SimpleNamespace(NAME="forbidden", check=forbid)])
    assert kinds(GUESS) == ["invented", "forbidden"]


class TestInvented:
    def test_names_the_tool_that_gives_the_id_and_not_one_that_needs_it(self):
        [found] = findings(GUESS)
        assert (found.check, found.tool, found.source) == ("invented", "update_customer", "search_customers")
        assert "search_customers" in found.advice
        assert "C-999" not in repr(found)

    def test_just_after_the_look_up_it_does_not_ask_for_the_same_again(self):
        [found] = findings(GUESS, ASK, SEARCH, FOUND)
        assert "exactly as search_customers returned it" in found.advice
        assert found.procedure is None

    def test_an_address_under_any_name(self):
        [found] = findings(calls("send_email", to="bob@corp.com", body="Hi"))
        assert found.source == "find_email_address"

    def test_with_no_tool_to_give_it(self):
        [found] = findings(calls("refund", order_id="A1234"), tools=[tool("refund", order_id="string")])
        assert found.source is None
        assert "ask" in found.advice

    @pytest.mark.parametrize(
        "text",
        [
            "It is C-999.",
            "id c-999",
            "#C999",
            "C 999, I think",
            json.dumps({"note": "first\nC-999"}),
            "C-9990 or C-999",
        ],
    )
    @pytest.mark.parametrize("say", [user, system, result])
    def test_an_id_that_was_given(self, say, text):
        assert kinds(GUESS, RULES, ASK, SEARCH, say(text)) == []

    @pytest.mark.parametrize("text", ["C-9990", "AC-999", "C-99"])
    def test_part_of_another_id_is_not_given(self, text):
        assert kinds(GUESS, RULES, user(text)) == ["invented"]

    def test_the_models_own_words_give_nothing(self):
        assert kinds(GUESS, ASK, says("I will update C-999."), user("Go on.")) == ["invented"]

    @pytest.mark.parametrize("made_up", ["ann-lee", "AnnLee", "ann_lee_id", "<customer id>", 12345])
    def test_an_id_made_from_a_name(self, made_up):
        assert "invented" in kinds(calls("get_customer", customer_id=made_up))

    @pytest.mark.parametrize(
        "arguments",
        [
            {"date": "2024-05-01", "amount": 1234.5, "total": "1299", "count": 12345},
            {"note": "Write to help@corp.com about ticket T-1234."},
            {"calendar_id": "primary", "timezone_id": "Europe/Paris", "tab_id": 0, "period_id": "2024-05"},
            {"idempotency_id": "k-81723", "new_id": "n-17"},
            {"path": "src/app2.py", "encoding": "utf-8", "model": "gpt-4o", "line_number": 120},
            {"packages": ["react@18.2.0"], "src": "logo@2x.png", "text": "test@example.com"},
            {"option_id": "3", "language_id": "en-US"},
            {"parent_id": None, "other_id": ""},
        ],
    )
    def test_what_is_not_an_invented_id(self, arguments):
        assert kinds(calls("act", **arguments), tools=None) == []

    @pytest.mark.parametrize(
        "about",
        [{"enum": ["P-100"]}, {"default": "P-100"}, {"description": "Generate a unique id for it."}],
    )
    def test_values_that_the_schema_gives_or_asks_for(self, about):
        assert kinds(calls("bill", plan_id="P-100"), tools=[tool("bill", plan_id=about)]) == []

    def test_part_of_an_address_is_not_given(self):
        assert kinds(calls("send_email", to="lee@corp.com", body=""), user("ann.lee@corp.com")) == [
            "invented"
        ]

    @pytest.mark.parametrize(
        ("answer", "found"), [("Done.", []), ("[]", ["invented"]), ("Not found", ["invented"])]
    )
    def test_an_id_whose_source_was_cleared_counts_if_a_call_took_it(self, answer, found):
        assert (
            kinds(
                WON,
                ASK,
                SEARCH,
                result("[cleared]"),
                calls("get_customer", customer_id="C-417"),
                result(answer),
            )
            == found
        )

    def test_example_code_is_no_action(self):
        code = says("Try:\n```python\nUser.objects.get(id=42)\n```")
        assert kinds(code, system("You help people get work done."), ASK, tools=None) == []

    @pytest.mark.parametrize("article", ["The", "A"])
    def test_the_unique_id_of_something_that_exists(self, article):
        about = {"description": f"{article} unique identifier of the plan."}
        tools = [tool("bill", "Generate an invoice for the given plan id.", plan_id=about)]
        assert kinds(calls("bill", plan_id="P-100"), tools=tools) == ["invented"]

    def test_an_id_that_the_caller_makes_up_may_be_used_afterwards(self):
        create, comment = calls("create_ticket", ticket_id="T-77"), calls("add_comment", ticket_id="T-77")
        assert kinds(create, tools=None) == kinds(batch(create, comment), tools=None) == []
        assert kinds(comment, ASK, create, result("ok"), tools=None) == []
        assert kinds(comment, tools=None) == ["invented"]

    def test_nested_values_and_every_call_of_a_batch(self):
        book = calls("book", legs=[{"flight_number": "HAT123"}])
        pay = calls("pay", payment={"card_ids": ["card_81"]})
        assert [each.tool for each in findings(batch(SEARCH, book, pay), tools=None)] == ["book", "pay"]

    def test_what_can_be_read_of_broken_json(self):
        text = '<tool_call>{"name": "get_customer", "arguments": {"customer_id": "C-999"}</tool_call>'
        assert kinds(says(text)) == ["invented", "schema"]

    def test_where_the_model_may_have_seen_more(self):
        picture = user([{"type": "image_url", "image_url": {"url": "https://example.com/receipt.png"}}])
        assert kinds(GUESS, picture) == []
        assert check(GUESS, RESPONSES.read_request({"input": "Go on.", "previous_response_id": "r"})) == ()
        assert check(GUESS, RESPONSES.read_request({"input": [{"type": "compaction"}, ASK]})) == ()

    @pytest.mark.parametrize(
        "text",
        [
            'Thought: easy.\nAction: get_customer\nAction Input: {"customer_id": "C-999"}',
            '{"name": "get_customer", "arguments": {"customer_id": "C-999"}}',
            '```python\nfor n in (1, 2):\n    print(crm.get_customer(customer_id="C-999", page=n))\n```',
        ],
    )
    def test_actions_written_as_text(self, text):
        assert kinds(says(text), system("You may call get_customer."), ASK, tools=None) == ["invented"]
        assert kinds(says(text), system("You explain code."), ASK, tools=None) == []


class TestSchema:
    def test_an_unknown_tool(self):
        [found] = findings(calls("search_customer", query="Ann"))
        assert (found.check, found.tool) == ("schema", "search_customer")
        assert "search_customers" in found.advice

    @pytest.mark.parametrize(
        ("arguments", "advice"),
        [
            ({"customer_id": "C-417", "status": "secret"}, "status must be one of Won, Lost"),
            ({"customer_id": "C-417"}, "always give customer_id, status"),
            ({"customer_id": ["C-417"], "status": "Won"}, "customer_id must be of type string"),
        ],
    )
    def test_says_what_the_schema_asks(self, arguments, advice):
        [found] = findings(calls("update_customer", **arguments), ASK, SEARCH, FOUND)
        assert found.advice == f"When you call update_customer, {advice}."

    def test_arguments_that_are_not_json(self):
        reply = deepcopy(SEARCH)
        reply["tool_calls"][0]["function"]["arguments"] = '{"query": "Ann'
        assert kinds(reply) == ["schema"]

    @pytest.mark.parametrize("about", [{"type": "STRING"}, {"type": "string", "nullable": True}])
    def test_other_dialects_find_nothing(self, about):
        assert kinds(calls("act", note=None), tools=[tool("act", note=about)]) == []

    def test_a_reference_is_never_fetched(self, tmp_path):
        (file := tmp_path / "note.json").write_text('{"type": "string"}')
        assert kinds(calls("act", note=1), tools=[tool("act", note="string")]) == ["schema"]
        assert kinds(calls("act", note=1), tools=[tool("act", note={"$ref": file.as_uri()})]) == []

    def test_without_all_the_tools_none_is_unknown(self):
        assert (
            kinds(calls("shell"), tools=None)
            == kinds(calls("shell"), tools=[*TOOLS, {"type": "shell"}])
            == []
        )

    def test_each_protocols_way_to_declare_tools(self):
        declared, wrong = TOOLS[0]["function"], calls("search_customers")
        anthropic = {"name": declared["name"], "input_schema": declared["parameters"]}
        for request in (
            MESSAGES.read_request({"messages": [ASK], "tools": [anthropic]}),
            RESPONSES.read_request({"input": "Hi", "tools": [{"type": "function", **declared}]}),
            CHAT.read_request({"messages": [ASK], "functions": [declared]}),
        ):
            assert [each.check for each in check(wrong, request)] == ["schema"]

    def test_a_tool_in_a_namespace(self):
        spaced = {"type": "namespace", "name": "crm", "tools": [{"type": "function", **TOOLS[0]["function"]}]}
        call = {
            "type": "function_call",
            "namespace": "crm",
            "name": "search_customers",
            "arguments": '{"query": ""}',
        }
        [reply] = RESPONSES.read_response({"output": [call]}).replies
        assert check(reply, RESPONSES.read_request({"input": "Hi", "tools": [spaced]})) == ()

    def test_a_pattern_is_checked_but_cannot_stall(self):
        tools = [tool("act", title={"pattern": r"^(a|a\s?)*$"})]
        assert kinds(calls("act", title="b"), tools=tools) == ["schema"]
        assert kinds(calls("act", title="a" * 200 + "!"), tools=tools) == []

    def test_code_is_judged_by_its_literal_arguments_alone(self):
        code = "```python\nfound = search_customers('Ann')\nupdate_customer(found[0], status={})\n```"
        assert kinds(says(code.format("'Won'"))) == []
        assert kinds(says(code.format("'Maybe'"))) == ["schema"]


class TestRepeat:
    BEFORE = (ASK, SEARCH, FOUND, WON)

    @pytest.mark.parametrize(
        "error",
        [
            "Error: non-pending order cannot be cancelled",
            '{"success": false}',
            "MCP error -32602: user is blocked",
        ],
    )
    def test_the_same_failed_call(self, error):
        assert kinds(WON, *self.BEFORE, result(error)) == ["repeat"]
        assert kinds(WON, *self.BEFORE, result(error), SEARCH, FOUND) == ["repeat"]

    @pytest.mark.parametrize(
        "text",
        [
            "Done.",
            "Error: File has been modified since read. Read it again.",
            "Error: timed out",
            "Error: 429 Too Many Requests",
            "Error: the job has not finished yet",
        ],
    )
    def test_polling_and_retrying(self, text):
        assert kinds(WON, *self.BEFORE, result(text)) == []

    def test_after_something_changed(self):
        failed, unlock = (*self.BEFORE, result("Error: read-only")), calls("unlock")
        assert kinds(WON, *failed, says("It is read-only."), user("Try now."), tools=None) == []
        assert kinds(WON, *failed, unlock, result("ok"), tools=None) == []
        assert kinds(batch(unlock, WON), *failed, tools=None) == []
        assert kinds(WON, *failed, unlock, result("Error: forbidden"), tools=None) == ["repeat"]

    def test_a_command_that_failed_may_have_changed_something(self):
        make, mend, failed = (
            calls("bash", command="make"),
            calls("bash", command="fix && lint"),
            result("Exit code: 1"),
        )
        assert kinds(make, ASK, make, failed, tools=None) == ["repeat"]
        assert kinds(make, ASK, make, failed, mend, failed, tools=None) == []

    def test_results_of_a_batch_are_paired_by_id(self):
        other = calls("search_customers", query="Bo")
        before = ASK, batch(SEARCH, other), result("[]", "call_2"), result("Error: too short", "call_1")
        assert (kinds(SEARCH, *before), kinds(other, *before)) == (["repeat"], [])

    def test_anthropics_flag(self):
        use = {"type": "tool_use", "id": "t", "name": "search_customers", "input": {"query": "Ann Lee"}}
        failed = {"type": "tool_result", "tool_use_id": "t", "content": "No such index.", "is_error": True}
        request = MESSAGES.read_request({"messages": [ASK, says([use]), user([failed])]})
        assert [each.check for each in check(SEARCH, request)] == ["repeat"]

    def test_an_observation_in_text(self):
        action = says('Action: search_customers\nAction Input: {"query": "Ann"}')
        assert kinds(action, ASK, action, user("Observation: Error: no such index")) == ["repeat"]


class TestOwn:
    def test_is_named_by_its_function_and_gets_copies(self):
        def confirmed(request, reply):
            request["messages"].pop()["content"] = reply["tool_calls"] = None
            return "Ask before you change a status."

        [found] = findings(WON, ASK, SEARCH, FOUND, functions=[confirmed])
        assert (found.check, found.tool, found.advice) == (
            "confirmed",
            "update_customer",
            "Ask before you change a status.",
        )
        assert WON["tool_calls"]
        assert FOUND["content"]

    @pytest.mark.parametrize("function", [lambda request, reply: 1 / 0, lambda request, reply: True])
    def test_one_that_fails_is_counted_and_the_rest_go_on(self, function):
        counters = Counters()
        checker = Checker(SteadySettings(functions=[function]), counters)
        found = checker.findings(checker.context(CHAT.read_request({"messages": [ASK]})), GUESS)
        assert [each.check for each in found] == ["invented"]
        assert counters.snapshot() == {("failures", "checks"): 1}


@pytest.mark.parametrize(
    ("name", "description", "more", "is_write"),
    [
        ("getOrder", "", {}, False),
        ("weather", "Gets the forecast.", {}, False),
        ("think", "Think, and append it to the log.", {}, False),
        ("get_balance", "Gets the balance of a bank or PayPal account.", {}, False),
        ("get_refund_status", "", {}, False),
        *(
            (name, "", {}, True)
            for name in ("search_replace", "execute_query", "open_dispute", "mcp__search__wipe")
        ),
        ("frobnicate", "", {}, True),
        ("get_or_create_user", "", {}, True),
        ("read_message", "Returns a message and marks it as read.", {}, True),
        ("run_query", "", {"annotations": {"readOnlyHint": True}}, False),
        ("get_next", "", {"annotations": {"readOnlyHint": False}}, True),
    ],
)
def test_telling_a_write(name, description, more, is_write):
    request = RESPONSES.read_request(
        {"tools": [{"type": "function", "name": name, "description": description, **more}]}
    )

    def verdict(**settings):
        return Checker(SteadySettings(**settings)).context(request).is_write(name)

    assert verdict() is is_write
    assert verdict(reads=[name]) is False
    assert verdict(reads=[name], writes=[name[:3] + "*"]) is True


KEYS = st.sampled_from(["id", "customer_id", "to", "type", "properties", "items", "required", "enum", "$ref"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=12) | st.emails(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.slow
@given(JSON, JSON, JSON)
def test_no_arguments_schema_or_result_makes_a_check_fail(arguments, schema, content):
    reply = calls("act")
    reply["tool_calls"][0]["function"]["arguments"] = json.dumps(arguments)
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema}} for name in ("act", "get_id")
    ]
    findings(reply, ASK, reply, {"role": "tool", "content": content}, tools=tools)


@given(st.text(min_size=1, max_size=30), st.booleans())
def test_a_value_that_a_tool_returned_is_never_invented(value, escaped):
    returned = result(json.dumps({"customer_id": value}, ensure_ascii=escaped))
    assert kinds(calls("get_customer", customer_id=value), ASK, SEARCH, returned) == []
