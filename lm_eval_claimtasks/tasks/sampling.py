"""The order of a split's claims, in which any first N are a sample that stands for the whole.

The method is proportional stratified sampling, applied to every N at once: a group's members are
spaced evenly along the order, each at a random point of its own interval. That is done for the
clusters and then for the labels. Last come permuted blocks, as in a clinical trial, so that the
labels follow no cycle.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from random import Random
from typing import TypeVar

from more_itertools import chunked, flatten, map_reduce

from lm_eval_claimtasks.core.claims import Claim, Doc
from lm_eval_claimtasks.core.errors import first_few, log
from lm_eval_claimtasks.core.fingerprints import fingerprint

_LARGEST_BLOCK = 8
"""A larger block makes a label harder to guess from its neighbours', and a sample less even."""

_Item = TypeVar("_Item")
_Unit = Sequence[Claim]
"""Claims that are sampled together: a pair, or one claim."""


def in_sample_order(claims: Iterable[Claim]) -> list[Claim]:
    """The order depends on ids, labels, clusters and pairs, and not on the order of the rows.

    The halves of a pair are adjacent, and an even N splits no pair.
    """
    by_id = sorted(claims, key=lambda claim: claim.id)
    # With the labels in the seed, nobody who lacks them can replay the draws to work them out.
    random = Random(fingerprint([(claim.id, claim.label) for claim in by_id]))
    shuffled = _shuffled(by_id, random)
    halves = map_reduce((claim for claim in shuffled if claim.pair), lambda claim: claim.pair)
    pairs = {name: pair for name, pair in halves.items() if len(pair) == 2}
    singles = [[claim] for claim in shuffled if claim.pair not in pairs]
    unpaired = list(flatten(_stratified(singles, random)))
    if not pairs:
        return unpaired
    # Unpaired claims go between the pairs in twos, and an odd one goes last.
    last = [unpaired.pop()] if len(unpaired) % 2 else []
    twos = [*_stratified(list(pairs.values()), random), *chunked(unpaired, 2)]
    mixed = _spaced(twos, lambda two: two[0].pair in pairs, random)
    return [*flatten(mixed), *last]


def _stratified(units: Sequence[_Unit], random: Random) -> list[_Unit]:
    """Each step keeps the order within its groups, and so most of the earlier steps' spread."""
    units = _spaced(units, lambda unit: unit[0].cluster, random)
    units = _spaced(units, _labels, random)
    order: list[_Unit] = []
    while len(order) < len(units):
        # A block is at most an eighth of what precedes it, so that a small sample stays even.
        start = len(order)
        size = min(max(start // 8, 1), _LARGEST_BLOCK)
        order += _shuffled(units[start : start + size], random)
    return order


def _labels(unit: _Unit) -> frozenset[str | None]:
    return frozenset(claim.label for claim in unit)


def _spaced(
    items: Sequence[_Item], group_of: Callable[[_Item], Hashable], random: Random
) -> list[_Item]:
    """Of a group of m items, the k-th goes to a random point in the k-th of m equal intervals."""
    points = [
        ((rank + random.random()) / len(group), item)
        for group in map_reduce(items, group_of).values()
        for rank, item in enumerate(group)
    ]
    return [item for _, item in sorted(points, key=lambda point: point[0])]


def _shuffled(items: Iterable[_Item], random: Random) -> list[_Item]:
    # Python promises the same numbers in every version for `random()`, but not for `shuffle()`.
    return sorted(items, key=lambda _: random.random())


def share_of_process(docs: Sequence[Doc], rank: int, processes: int) -> list[int]:
    """The indices for one process: equal shares that keep a cluster, and its images, together."""
    clusters = map_reduce(range(len(docs)), lambda index: docs[index]["cluster"])
    indices = list(flatten(clusters[name] for name in sorted(clusters, key=fingerprint)))
    return sorted(indices[len(docs) * rank // processes : len(docs) * (rank + 1) // processes])


def warn_of_missing_labels(task: str, sample: Sequence[Doc], split: Sequence[Doc]) -> None:
    counts = Counter(doc["label"] for doc in split if doc["label"])
    present = {doc["label"] for doc in sample}
    missing = [
        f"{label} ({count:,} of the split's {counts.total():,})"
        for label, count in counts.most_common()
        if label not in present
    ]
    if missing:
        log.warning(
            "%s: this sample of %d has no claim with the label %s. Its scores, and macro_f1 most "
            "of all, do not stand for the whole split. Use a larger --limit.",
            task,
            len(sample),
            first_few(missing, separator=" or "),
        )
