"""Remembering results for objects that cannot be hashed."""

from audit.core.caching import by_identity


def test_only_the_very_same_object_gets_a_remembered_result() -> None:
    copied = by_identity(3)(lambda items: [*items])
    first = [0]
    assert copied(first) is copied(first)
    assert copied(first) is not copied([0])
    # Each of these lists would otherwise be freed, and leave its id to the next.
    assert [copied([n]) for n in range(20)] == [[n] for n in range(20)]
