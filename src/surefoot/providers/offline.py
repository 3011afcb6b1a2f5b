"""Keeps LiteLLM from fetching things on Surefoot's behalf."""

import os
import sys


def keep_litellm_offline() -> None:
    """Call before importing it. It would fetch its price map, a list of headers and some tokenizers.

    Where the host has imported LiteLLM already, or has set the variable, the choice was the host's.
    """
    if "litellm" not in sys.modules:
        os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
