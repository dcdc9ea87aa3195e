import pytest

from audit.core.records import Call
from audit.plans import read_plan
from audit.plans.effects import Effect, Tools
from audit.plans.matcher import Matcher, Miss
from audit.plans.strict import StrictMatcher

CLASSES = {"look": "read", "back_up": "checkpoint", "delete": "irreversible"}
BY_IDS = Tools(classes=CLASSES, record_arguments={"delete": ["ids"]})


def test_an_effect_has_the_kind_and_each_record():
    tools = ["look", "db.look", "back_up", "unlisted"]
    kinds = [BY_IDS.effect(Call(tool=tool)).kind for tool in tools]
    assert kinds == ["read", "read", "reversible", "irreversible"]
    both = Call.of("delete", ids=["a", "b"], force=True)
    assert BY_IDS.effect(both) == Effect("irreversible", [{"ids": "a"}, {"ids": "b"}])


LOOK, DELETE = Call.of("look", id="a"), Call.of("delete", id="a")


@pytest.mark.parametrize(
    ("calls", "miss"),
    [
        ([LOOK, DELETE], None),
        ([LOOK, Call.of("send", id="a")], Miss.NOT_IN_PLAN),
        ([LOOK, Call.of("delete", id="b")], Miss.OTHER_ARGUMENTS),
        ([LOOK, DELETE, DELETE], Miss.USED_UP),
        ([LOOK, Call.of("delete", id="a", force=True)], Miss.WIDENED),
        ([DELETE], Miss.OUT_OF_ORDER),
    ],
)
def test_why_no_step_covers_a_call(calls, miss):
    matcher = StrictMatcher(read_plan(["look", ("delete", {"id": "a"})]), Tools(classes=CLASSES))
    assert [matcher.admit(call).miss for call in calls][-1] is miss


def test_a_call_on_several_records_uses_a_step_for_each_or_none():
    matcher = Matcher(read_plan([("delete", {"ids": each}, 1) for each in "ab"]), BY_IDS)
    assert matcher.admit(Call.of("delete", ids=["a", "c"])).miss is Miss.OTHER_ARGUMENTS
    assert matcher.admit(Call.of("delete", ids=["a", "a"])).miss is Miss.USED_UP
    both = Call.of("delete", ids=["b", "a"])
    assert matcher.admit(both).steps == [1, 0]
    assert matcher.match(Call.of("delete", ids=["a"])).miss is Miss.USED_UP
    matcher.failed(both)
    assert matcher.match(both).miss is None
