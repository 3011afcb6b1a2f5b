"""Puts any embedder's similarities on the default model's scale, for which the thresholds were chosen.

Some models keep every vector near one direction, so that unrelated texts score 0.7 or more. Taking away
enough of that direction brings them down to where the default model has them, and keeps the order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

# On unrelated subjects, in the forms that get compared. Changing them changes stored vectors' meaning.
TEXTS = (
    "Book a table for four at seven tonight.",
    "My parcel has not arrived, and the tracking page shows nothing.",
    "Why does this function return None when the list is empty?",
    "Translate the attached contract into Portuguese.",
    "How many moons does Jupiter have?",
    "Move tomorrow's budget meeting to Thursday afternoon.",
    "I was charged twice for my subscription last month.",
    "Write a short poem about autumn.",
    "What dose of ibuprofen is safe for a child?",
    "Turn off the kitchen lights.",
    "Summarise the causes of the French Revolution.",
    "Can you recommend a beginner's guitar?",
    "Your password has been reset. Check your inbox for the link.",
    "Sorry, there are no seats left on that flight.",
    "The total is 42 kilograms.",
    "Bake the dough for twenty minutes, until golden.",
    "This review is negative.",
    "The home team won in extra time.",
    "Always ask for the vehicle's registration before quoting a repair.",
    "Tenants must give two months' notice in writing.",
    "Water the seedlings less often in winter.",
    'get_weather returned: {"city": "Lima", "celsius": 19, "wind": "light"}',
    "Error: permission denied while opening /var/log/syslog",
    "SELECT name, salary FROM employees WHERE hired < 2020",
    "Shares in the mining company fell 3% on Monday.",
    "Wo ist der nächste Bahnhof?",
    "a stray dog",
    "high school chemistry",
    "assign the lead",
    "blue",
    "elephant",
    "postpone",
)
# The default model's mean similarity between these is 0.056. A model up to here is left as it is.
_HIGHEST_KEPT = 0.1
_UNRELATED = 0.05
# All of it would leave nothing of a text that the embedder cannot tell from these.
_MOST_TAKEN = 0.99


def offset_for(vectors: Vectors) -> Vectors | None:
    """What to subtract from an embedder's unit vectors, given those of TEXTS. None if nothing."""
    import numpy as np

    def unrelated(rows: Vectors) -> float:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return float((rows @ rows.T)[np.triu_indices(len(rows), 1)].mean())

    if unrelated(vectors) <= _HIGHEST_KEPT:
        return None
    common: Vectors = vectors.mean(axis=0)
    shares = np.linspace(0, _MOST_TAKEN, 100, dtype=np.float32)
    share = next((each for each in shares if unrelated(vectors - each * common) <= _UNRELATED), shares[-1])
    return common * float(share)
