"""What a vote does to a choice between two decisions, worked out exactly from the real stopping rule.

python benchmarks/voting.py
"""

from itertools import product

from surefoot.config import SteadySettings
from surefoot.decisions.comparison import Comparer
from surefoot.protocols import CHAT
from surefoot.protocols.replies import function_call, reply
from surefoot.records import Response
from surefoot.steadying.checks import Checker
from surefoot.steadying.draws import Draw, Steadier

SETTINGS = ((2, 5), (3, 5), (3, 7), (3, 9))  # lead, max_samples
CHANCES = (0.95, 0.8, 0.6, 0.4)
REQUEST = CHAT.read_request({"messages": [{"role": "user", "content": "Decide."}]})


def draw(is_right):
    return Draw(
        is_right, Response(replies=[reply("", tool_calls=[function_call("1", f"tool_{is_right}", "{}")])])
    )


def vote(settings, samples):
    """Whether the right decision wins with these samples to draw from, and how many are drawn."""
    steadier = Steadier(REQUEST, Checker(settings), Comparer(), draw(samples[0]))
    while order := steadier.next():
        steadier.draws += map(draw, samples[len(steadier.draws) :][: order.samples])
    return steadier.chosen.result, len(steadier.draws)


def main():
    print("| lead | max_samples |", *(f"right {chance:.0%} of the time |" for chance in CHANCES))
    print("|--:" * (2 + len(CHANCES)) + "|")
    for lead, most in SETTINGS:
        settings = SteadySettings(vote="all", lead=lead, max_samples=most)
        votes = [(sum(each), *vote(settings, each)) for each in product((True, False), repeat=most)]
        cells = []
        for chance in CHANCES:
            weighted = [
                (chance**hits * (1 - chance) ** (most - hits), won, drawn) for hits, won, drawn in votes
            ]
            right, samples = (sum(row[0] * row[at] for row in weighted) for at in (1, 2))
            cells.append(f"{right:.1%} in {samples:.1f} |")
        print(f"| {lead} | {most} |", *cells)


if __name__ == "__main__":
    main()
