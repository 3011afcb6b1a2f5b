"""Commands for a page to suggest, written so that they reach the store that it shows."""

import shlex

from surefoot.config import Settings
from surefoot.privacy.credentials import scrub

_CALLING_A_MODEL = ("analyze", "learn", "serve")


def command(settings: Settings, words: str) -> str:
    """`words` follow `surefoot`. No credential is shown, so one in an address is left to be filled in."""
    line = f"surefoot {words} --data {shlex.quote(str(settings.data.absolute()))}"
    if settings.upstream and words.startswith(_CALLING_A_MODEL):
        line = f"SUREFOOT_UPSTREAM={shlex.quote(scrub(settings.upstream))} {line}"
    return line if settings.store.url is None else f"SUREFOOT_STORE__URL=THIS_SERVERS_URL {line}"
