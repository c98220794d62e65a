"""Running the passes that led to a model once more, on more rows."""

from collections.abc import Sequence
from dataclasses import replace

from reclick.training.progress import PassResult
from reclick.training.schedules import Pass


def replay(
    plans: Sequence[Pass], results: Sequence[PassResult], members: Sequence[int]
) -> tuple[list[Pass], list[int]]:
    """The passes that `members` descend from, to follow `plans`, and the members' new numbers."""
    needed: set[int] = set()
    for number in members:
        while number:
            needed.add(number)
            number = results[number - 1].after
    anew = {0: 0} | {old: new for new, old in enumerate(sorted(needed), start=len(plans) + 1)}
    starts = [anew[results[old - 1].after] for old in sorted(needed)]
    ends = [anew[number] for number in members]
    passes = [
        replace(plans[old - 1], after=starts[at], keeping=frozenset(starts[at + 1 :] + ends))
        for at, old in enumerate(sorted(needed))
    ]
    return passes, ends
