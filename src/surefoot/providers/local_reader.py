"""A causal language model that does not read the same prefix twice.

Importing this module loads PyTorch and transformers.
"""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from operator import attrgetter
from typing import Any

import torch
from cachetools import LRUCache
from transformers import DynamicCache

_STATE_BYTES = 768 * 2**20
_LOGIT_BYTES = 128 * 2**20


@dataclass
class Work:
    """What the model really computed. A pass over a single token is a decode pass."""

    tokens_read: int = 0
    read_passes: int = 0
    decode_passes: int = 0


class Reader:
    """Next-token logits, reusing the attention states of every prefix seen lately. Not thread-safe."""

    def __init__(
        self, network: Any, *, state_bytes: int = _STATE_BYTES, logit_bytes: int = _LOGIT_BYTES
    ) -> None:
        self.work = Work()
        self._network = network
        # transformers renamed this argument within version 5.
        renamed = "cache" in inspect.signature(network.forward).parameters
        self._past_argument = "cache" if renamed else "past_key_values"
        # One entry a token, shaped (layer, key or value, head, width), so prompts share what they can.
        self._states = LRUCache[bytes, torch.Tensor](state_bytes, attrgetter("nbytes"))
        self._logits = LRUCache[bytes, torch.Tensor](logit_bytes, attrgetter("nbytes"))

    def logits_after(self, tokens: Sequence[int]) -> torch.Tensor:
        keys = _prefix_keys(tokens)
        if keys[-1] in self._logits:
            return self._logits[keys[-1]]
        # The last token is always read, since that is what yields its logits.
        states = [self._states[key] for key in takewhile(self._states.__contains__, keys[:-1])]
        logits, new_states = self._read(tokens[len(states) :], states)
        # Stored back to front, so that a prompt's end is evicted before the start it depends on.
        for key, state in reversed(list(zip(keys, states + new_states, strict=True))):
            self._states[key] = state
        self._logits[keys[-1]] = logits
        return logits

    def _read(
        self, tokens: Sequence[int], states: list[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        known = len(states)
        with torch.inference_mode():
            past = DynamicCache()
            if states:
                for layer, (keys, values) in enumerate(torch.stack(states, dim=-2)):
                    past.update(keys[None], values[None], layer)
            output = self._network(
                input_ids=torch.tensor([tokens]),
                use_cache=True,
                logits_to_keep=1,
                **{self._past_argument: past},
            )
            new = torch.stack(
                [torch.cat([layer.keys[:, :, known:], layer.values[:, :, known:]]) for layer in past.layers]
            )
        if len(tokens) == 1:
            self.work.decode_passes += 1
        else:
            self.work.read_passes += 1
            self.work.tokens_read += len(tokens)
        # Cloned, or evicting a token would not free its memory.
        return output.logits[0, -1].float(), [state.clone() for state in new.unbind(dim=-2)]


def _prefix_keys(tokens: Sequence[int]) -> list[bytes]:
    """A short key for each prefix of the tokens, in linear time."""

    def extend(key: bytes, token: int) -> bytes:
        return hashlib.blake2b(key + token.to_bytes(4), digest_size=16).digest()

    return list(accumulate(tokens, extend, initial=b""))[1:]
