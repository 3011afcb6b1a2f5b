"""No file makes an import crash, and whatever it accepts can be exported and imported again."""

import copy
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefoot import jsonio
from surefoot.formats.base import Options
from surefoot.formats.export import run_as_json
from surefoot.formats.loading import FORMATS, import_files
from surefoot.store import RunFilter
from tests.formats import agent_logs, logs
from tests.formats.test_export import full_trajectory

fuzz = settings(suppress_health_check=list(HealthCheck), max_examples=25)
DOCUMENTS = {
    "chat": logs.chat(),
    "tau-bench": logs.tau_bench(),
    "tau2": logs.tau2(),
    "inspect": logs.inspect_log(logs.inspect_sample()),
    "otlp": logs.traces(),
    "spans": [logs.span(name, None, 0, 1, fields) for name, fields in logs.CONVENTIONS.items()],
    **{name: content for name, (_, content) in agent_logs.FILES.items()},
    "surefoot": [run_as_json(full_trajectory())],
    "table": [
        {"task": "a", "passed": True, "arm": "b", "answer": "c", "cost": 1, "tags": ["d"], "error": None}
    ],
}
ODD_VALUES = [
    *(None, True, -1, 0, 10**400, 2**63, 1e308, float("nan"), "", "x", "\ud800", "\0", "1e999"),
    *([], [None], [[]], ["x"], [{}], {}, {"x": {}}, {"type": []}),
]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def changed(document, path, value):
    holder = {"document": copy.deepcopy(document)}
    *parents, last = "document", *path
    node = holder
    for key in parents:
        node = node[key]
    node[last] = value
    return holder["document"]


def survives(store, content, **options):
    agent = os.urandom(4).hex()
    path = logs.write("file", content)
    [result] = import_files(store, [path], Options(agent=agent, **options))
    exported = [jsonio.dumps(run_as_json(each)) for each in store.trajectories(RunFilter(agent=agent))]
    assert len(exported) == result.added
    assert bool(result.error) != bool(result.added)
    if exported:
        Path("export").write_bytes(b"\n".join(exported))
        [again] = import_files(store, [Path("export")], Options())
        assert (again.error, again.added, again.steps, again.updated) == (None, 0, 0, 0)


@pytest.mark.slow
@settings(fuzz, max_examples=250)
@given(name=st.sampled_from(list(DOCUMENTS)), data=st.data())
def test_any_value_in_any_place(store, name, data):
    path = data.draw(st.sampled_from(list(places(DOCUMENTS[name]))))
    document = changed(DOCUMENTS[name], path, data.draw(st.sampled_from(ODD_VALUES)))
    survives(store, jsonio.dumps(document), skip_bad=data.draw(st.booleans()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "original",
    [logs.TABLE.encode(), jsonio.dumps(logs.chat()), logs.eval_archive(), logs.eval_archive(zstd=True)],
    ids=["csv", "json", "deflate", "zstd"],
)
@fuzz
@given(where=st.floats(0, 1), patch=st.binary(max_size=4), cut=st.booleans())
def test_any_damage(store, original, where, patch, cut):
    at = int(where * len(original))
    survives(store, original[:at] + patch + (b"" if cut else original[at + len(patch) :]))


@pytest.mark.parametrize("named", FORMATS)
def test_any_file_under_any_format(store, named):
    for content in (*map(jsonio.dumps, DOCUMENTS.values()), logs.TABLE, logs.eval_archive(), "", "7"):
        survives(store, content, format=named)
