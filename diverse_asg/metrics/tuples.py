"""Scores over the object, attribute and relation tuples of parsed captions."""

from __future__ import annotations

from collections import Counter

Tuples = set[tuple[str, ...]]  # (object,), (object, attribute) and (subject, relation, object)


def tuple_f_score(found: Tuples, wanted: Tuples) -> float:
    """SPICE's formula with exact matching and no synonyms, so not SPICE."""
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if found or wanted else 1.0


def graph_structure(found: Tuples, wanted: Tuples) -> dict[str, int]:
    """G, Go, Ga and Gr of one caption: the absolute difference in the count of all tuples, and of each kind."""
    sizes = Counter(map(len, found))
    sizes.subtract(map(len, wanted))
    return {"g": abs(sizes.total()), "g_o": abs(sizes[1]), "g_a": abs(sizes[2]), "g_r": abs(sizes[3])}
