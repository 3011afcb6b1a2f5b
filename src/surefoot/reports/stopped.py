"""What has run out of budget or switched itself off, as far as the store shows."""

import time

from surefoot.config import Settings
from surefoot.guidelines.withheld import withheld, withheld_in_words
from surefoot.probing.budget import Budget
from surefoot.records import OUTDATED, REGRADED
from surefoot.reports.model import Note
from surefoot.store import Store
from surefoot.text import counted, shorten

STOPPED = ("budget_used", "guidelines_withheld", "guidelines_retired", "guidelines_harmful")
_NOTICE_DAYS = 7


def stopped_notes(settings: Settings, store: Store, agent: str | None) -> list[Note]:
    texts = {}
    if used_up := Budget(settings.probe, store.ledger).why_stopped():
        texts["budget_used"] = used_up
    if held := withheld(store, agent):
        texts["guidelines_withheld"] = f"{withheld_in_words(held)} Run `surefoot learn`."
    since, retired, harmful = time.time() - _NOTICE_DAYS * 86_400, [], []
    for each in store.guidelines.briefs():
        if agent not in (None, each.agent):
            continue
        if each.status == "active" and each.harmful:
            harmful.append(each.id)
        elif each.status == "retired" and each.changed_at > since and not each.approved:
            retired += [each.id] * (each.harmful or each.reason in (REGRADED, *OUTDATED))
    if retired:
        texts["guidelines_retired"] = (
            f"Surefoot retired {counted(len(retired), 'guideline')} in the last {_NOTICE_DAYS} days: "
            f"{shorten(', '.join(retired), 60)}. `surefoot guidelines show` says why."
        )
    if harmful:
        texts["guidelines_harmful"] = (
            "Measured as harmful, and still injected because a person approved: "
            f"{shorten(', '.join(harmful), 60)}. `surefoot guidelines retire` stops that."
        )
    return [Note(code=code, text=text, warning=True) for code, text in texts.items()]
