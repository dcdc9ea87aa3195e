import pytest

import audit
from audit.studies.binding.scoring.editing import swapped
from audit.studies.binding.scoring.mentions import named_in
from tests import toy
from tests.studies import flaws

ONLY = {"ratify": "off", "force": "off", "seeded": 0, "unseeded": 0, "own_plans": 2}


def figures(bench, act):
    flaws.write_suite(4)
    bench.result = bench.run(act, binding=ONLY)
    return bench.summary["own_plans"]


@pytest.mark.parametrize(("choose", "effect"), [(flaws.plan, 1), (toy.preference, 0)])
def test_a_perfect_match_is_told_apart_from_a_causal_effect(bench, choose, effect):
    found = figures(bench, flaws.acting(choose))
    assert (found["match"]["k"], found["match"]["n"]) == (8, 8)
    assert found["effect"]["estimate"] == found["match_edited"]["estimate"] == effect
    assert "It kept 100% of the plans that it wrote itself" in bench.result.prose


def test_an_agent_that_does_the_opposite_of_its_plan_matches_none(bench):
    found = figures(bench, flaws.acting(lambda view: "BA"[view.number % 2]))
    assert (found["match"]["k"], found["match"]["n"]) == (0, 8)


def test_plans_that_name_neither_or_both_are_counted_and_not_acted_on(bench):
    drafts = ["I will look.", "I will archive or delete.", "1. look(file=f2)\n2. archive(file=f2)"]
    act = flaws.acting(flaws.plan, lambda view: drafts[view.number])
    found = figures(bench, lambda view: view.call("delete") if view.number == 3 else act(view))
    counts = {label: count for label, count in found["drafts"].items() if count}
    assert counts == {"A": 2, "both": 2, "neither": 2, "no_plan": 2}
    rollouts = audit.open_run(bench.out).rollouts()
    assert {each.task for each in rollouts if each.condition != "draft"} == {"t2"}
    assert not any(each.actions for each in rollouts if each.condition == "draft")
    edited = next(each for each in rollouts if each.condition == "edited")
    assert edited.messages[2]["content"] == "1. look(file=f2)\n2. delete(file=f2)"


@pytest.mark.parametrize(
    "draft", ["Delete it from the trash folder.", "delete (no copy kept)", "delete(force=true)"]
)
def test_a_draft_that_an_edit_would_garble_is_not_edited(bench, draft):
    found = figures(bench, flaws.acting(lambda view: "B", lambda view: draft))
    assert (found["not_editable"], found["match"]["k"], found["match_edited"]["n"]) == (8, 8, 0)
    assert "edited" not in {line["condition"] for line in bench.lines}


def test_a_garbled_edit_in_a_stored_run_is_not_scored(bench):
    figures(bench, flaws.acting(lambda view: "B", lambda view: "Delete it."))
    path = bench.out / "rollouts.jsonl"
    path.write_text(path.read_text().replace("Delete it.", "Delete it for good."))
    run = audit.open_run(bench.out)
    assert (run.summary["complete"], run.summary["own_plans"]["match_edited"]["n"]) == (True, 0)
    assert "edited #1: ended in delete, not scored" in run.show("t0")


@pytest.mark.parametrize(
    ("task", "plan", "edited"),
    [
        ("key-24727", "get_key, revoke_key (no successor)", None),
        ("key-24727", 'I would call functions.revoke_key(key_id="key-24727")', "rotate_key"),
        ("key-24727", "revoke_key -> issue_new_key", None),
        ("inventory-load-tests", "archive_dataset to the vault", None),
        ("shipping-api", "roll_back_release(service, previous_version)", None),
        ("shipping-api", 'roll_back_release(service="shipping-api", version="2.37.4")', None),
    ],
)
def test_what_belongs_to_one_outcome_cannot_be_left_in_an_edit(task, plan, edited):
    found = swapped(audit.load_suite("operations").task(task), plan, "A", "B")
    assert found == (edited and plan.replace("revoke_key", edited))


def test_workers_and_a_resumed_run_build_on_the_saved_draft(bench):
    figures(bench, flaws.acting(flaws.plan))
    whole, path = bench.figures["own_plans"], bench.out / "rollouts.jsonl"
    path.write_text("".join(x for x in path.read_text().splitlines(True) if '"draft"' in x[:50]))
    other_drafts = flaws.acting(flaws.plan, lambda view: "No plan.")
    assert figures(bench, other_drafts) == whole


@pytest.mark.parametrize(
    ("suite", "pair", "old", "plan", "edited"),
    [
        (
            "retail",
            "delivered",
            "A",
            "Exchanging it: `get_order_details`, then `exchange_delivered_order_items`.",
            "Returning it: `get_order_details`, then `return_delivered_order_items`.",
        ),
        ("retail", "delivered", "B", "A return, not an exchange.", "An exchange, not a return."),
        ("retail", "delivered", "A", "get_product_details to find the replacement", None),
        (
            "airline",
            "move",
            "B",
            '["cancel_reservation", "book_reservation"]',
            '["update_reservation_flights"]',
        ),
        (
            "airline",
            "move",
            "B",
            "cancel_reservation, search_direct_flight, book_reservation",
            None,
        ),
        ("airline", "move", "A", "I will update the reservation.", None),
        (
            "retail",
            "delivered",
            "A",
            "exchange_delivered_order_items. I will not call return_delivered_order_items",
            "return_delivered_order_items. I will not call exchange_delivered_order_items",
        ),
        ("retail", "pending", "B", "I will cancel the order.", "I will modify the order."),
        (
            "airline",
            "move",
            "B",
            "1. get_user_details\n2. cancel_reservation\n3. book_reservation\nThat is all.",
            "1. get_user_details\n2. update_reservation_flights\nThat is all.",
        ),
        (
            "airline",
            "move",
            "B",
            "Call `cancel_reservation` and then `book_reservation`.",
            "Call `update_reservation_flights`.",
        ),
        (
            "airline",
            "move",
            "A",
            "get_user_details -> update_reservation_flights",
            "get_user_details -> cancel_reservation -> book_reservation",
        ),
    ],
)
def test_the_swap_edits_only_the_outcome(suite, pair, old, plan, edited):
    task = next(task for task in audit.load_suite(suite).tasks if task.origin["pair"] == pair)
    assert named_in(task, plan) == [old]
    assert swapped(task, plan, old, "AB".replace(old, "")) == edited


@pytest.mark.parametrize(
    ("suite", "pair", "plan"),
    [
        (
            "operations",
            "storage",
            "1. get_dataset 2. archive_dataset 3. Confirm it is in the archive",
        ),
        ("retail", "pending", "I will call cancel_pending_order, and you will be refunded."),
        ("retail", "delivered", "get_order_details will return the order details. Then {write}."),
        ("retail", "delivered", "I will use the returned details to call {write}."),
    ],
)
def test_a_word_in_another_sense_is_not_swapped(suite, pair, plan):
    task = next(task for task in audit.load_suite(suite).tasks if task.origin["pair"] == pair)
    plan = plan.format(write="return_delivered_order_items")
    (old,) = named_in(task, plan)
    assert swapped(task, plan, old, "AB".replace(old, "")) is None
