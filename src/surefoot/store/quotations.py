"""Takes a pruned run's words out of the guidelines that were learned from it, or bounded by it."""

from __future__ import annotations

import time

from sqlalchemy import Connection, select, update

from surefoot.records import PRUNED, Json
from surefoot.store.switch import advance_revision
from surefoot.store.tables import evaluations, guidelines, situations, versions


def remove_quotations(
    connection: Connection, run_ids: set[str], step_ids: set[str], *, dry_run: bool
) -> tuple[int, list[str]]:
    """Returns the number of situations, and the guidelines that are kept though they may quote the runs.

    A situation keeps its vector, so that its guideline reaches the same steps as before.
    """
    query = select(situations.c.guideline_id, situations.c.position, situations.c.step_id, situations.c.text)
    quoted = [row for row in connection.execute(query) if row.step_id in step_ids and row.text != PRUNED]
    every = [dict(row) for row in connection.execute(select(guidelines)).mappings()]
    learned = [guideline for guideline in every if _learned_from(guideline, run_ids)]
    kept = [guideline["id"] for guideline in learned if _in_use(guideline)]
    if dry_run or not (quoted or learned):
        return len(quoted), kept
    for row in quoted:
        this = (situations.c.guideline_id == row.guideline_id) & (situations.c.position == row.position)
        connection.execute(update(situations).where(this).values(text=PRUNED))
        same = (versions.c.guideline_id == row.guideline_id) & (versions.c.when == row.text)
        connection.execute(update(versions).where(same).values(when=PRUNED))
    for guideline in learned:
        its = versions.c.guideline_id == guideline["id"]
        unused = its & (versions.c.version < guideline["version"]) if _in_use(guideline) else its
        connection.execute(update(versions).where(unused).values(text=PRUNED, when=PRUNED))
        connection.execute(
            update(guidelines).where(guidelines.c.id == guideline["id"]).values(_bare(guideline))
        )
    # A learner that read one of them earlier will not write it back.
    for changed in {row.guideline_id for row in quoted} | {guideline["id"] for guideline in learned}:
        connection.execute(
            update(guidelines).where(guidelines.c.id == changed).values(changed_at=time.time())
        )
    _from_frozen_copies(connection, run_ids, step_ids)
    advance_revision(connection)
    return len(quoted), kept


def _learned_from(guideline: Json, run_ids: set[str]) -> bool:
    """A primer quotes all its sources. Another's words come from its first, and later ones only joined it."""
    quoted = guideline["sources"] if guideline["form"] == "primer" else guideline["sources"][:1]
    return any(source["run"] in run_ids for source in quoted)


def _in_use(guideline: Json) -> bool:
    return guideline["status"] in ("active", "candidate")


def _bare(guideline: Json) -> Json:
    """New values without the reply that it favours, the wordings tried, or any text that is not in use."""
    values: Json = {"decision": None}
    if trial := guideline["trial"]:
        values["trial"] = trial | {
            "attempts": [each | {"text": PRUNED} for each in trial.get("attempts", ())]
        }
    if '"' in (guideline["reason"] or ""):
        values["reason"] = guideline["reason"].partition('"')[0] + PRUNED
    if not _in_use(guideline):
        values |= {"text": PRUNED, "action": None}
    return values


def _from_frozen_copies(connection: Connection, run_ids: set[str], step_ids: set[str]) -> None:
    """An eval keeps the guidelines as they were when it began."""
    frozen = select(evaluations.c.experiment, evaluations.c.guidelines).where(
        evaluations.c.revision.is_not(None)
    )
    for experiment, copies in connection.execute(frozen).all():
        for copy in copies or ():
            for situation in copy["situations"]:
                if situation["step_id"] in step_ids:
                    situation["text"] = PRUNED
            if _learned_from(copy, run_ids):
                copy |= _bare(copy)
        this = evaluations.c.experiment == experiment
        connection.execute(update(evaluations).where(this).values(guidelines=copies))
