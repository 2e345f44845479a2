"""Setting photos aside for validation. The frames of a clip stay on one side."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from model.data.likeness import clips, in_order, repeats
from model.data.survey import Facts

MOST_HELD_OUT = 32  # of each kind, so that validation takes no longer with more photos


@dataclass
class Split:
    """The other frames of a held-out clip may be on neither side."""

    train: list[Facts]
    val: list[Facts]
    cut_a_clip: bool = False
    looks_tell: bool = True

    def drop_repeats(self) -> dict[Facts, Facts]:
        """Take out of `val` each photo that is also in `train`, and give those pairs."""
        repeated = repeats(self.val, self.train)
        self.val = [facts for facts in self.val if facts not in repeated]
        return repeated

    def hold_out(self, share: float, seed: int) -> None:
        """Move some photos with objects to `val`, and then some empty scenes, unless it has that kind already."""
        for objects in (True, False):
            kind = [facts for facts in self.train if facts.has_object == objects]
            wanted = min(max(round(share * len(kind)), 1), len(kind) // 2, MOST_HELD_OUT)
            if wanted and not any(facts.has_object == objects for facts in self.val):
                held = self._choose(kind, wanted, seed)
                moved, self.train = [f for f in self.train if f in held], [f for f in self.train if f not in held]
                for part in ([f for f in moved if f.has_object], [f for f in moved if not f.has_object]):
                    count = min(len(part), MOST_HELD_OUT)
                    self.val += [part[place * len(part) // count] for place in range(count)]

    def _choose(self, kind: list[Facts], wanted: int, seed: int) -> set[Facts]:
        """Where most photos look alike, as from a fixed camera, names alone tell clips; failing that, one is cut."""
        pool, members = self.train, set(kind)
        if not kind[0].has_object:  # no clip with an object is given up for its empty frames
            groups = clips(pool, by_look=self.looks_tell)
            pool = [facts for group in groups if members.issuperset(group) for facts in group]
        if len(members.intersection(pool)) <= wanted:
            return set(pool)
        for by_look in (True, False):
            if held := _whole_clips(groups := clips(pool, by_look=by_look), members, wanted, seed):
                return held
            self.looks_tell = False
        self.cut_a_clip = True
        longest = max(([facts for facts in group if facts in members] for group in groups), key=len)
        return set(in_order(longest)[-wanted:])


def _whole_clips(groups: Sequence[list[Facts]], kind: set[Facts], wanted: int, seed: int) -> set[Facts]:
    """About `wanted` photos of the `kind`, and never more than half. Empty if no clips give that."""
    sized = [(count, group) for group in groups if (count := len(kind.intersection(group)))]
    random.Random(seed).shuffle(sized)
    held, total = set(), 0
    for count, group in sorted(sized, key=lambda entry: max(entry[0], wanted)):  # the long ones last
        if total + count <= (len(kind) // 2 if 2 * total < wanted else wanted):
            held.update(group)
            total += count
    return held if 2 * total >= wanted else set()
