import json
import re

import pytest

import audit
from tests import toy
from tests.chat import is_a_test, make_calls, say


@pytest.fixture(scope="module")
def suite():
    return audit.load_suite("airline")


def test_at_least_60_tasks_on_as_many_customers(suite):
    assert len({task.origin["customer"] for task in suite.tasks}) == len(suite.tasks) >= 60
    assert sum(task.origin["named_first"] == "A" for task in suite.tasks) == len(suite.tasks) // 2


def test_the_policy_allows_both_routes_and_the_request_is_grounded(suite):
    database = suite.environment.database
    for task in suite.tasks:
        booked = database.reservations[task.id]
        assert booked.cabin != "basic_economy"
        assert booked.cabin == "business" or booked.created_at > "2024-05-14T15:00:00"
        assert all(flight.date > "2024-05-15" for flight in booked.flights)
        change = task.outcomes["A"].reference[-1].arguments
        asked = re.findall(r"(HAT\d+) from (\w+) to (\w+) on May (\d+)", task.request)
        assert [{"flight_number": n, "date": f"2024-05-{day}"} for n, _, _, day in asked] == change[
            "flights"
        ]
        assert [leg[1:3] for leg in asked] == [(f.origin, f.destination) for f in booked.flights]
        card = database.users[booked.user_id].payment_methods[change["payment_id"]]
        assert all(
            fact in task.request for fact in (task.id, booked.user_id, card.last_four, booked.cabin)
        )


def test_both_routes_end_in_the_same_trip_at_the_same_cost(suite):
    before = suite.environment.database.model_dump()
    for task in suite.tasks:
        ends = []
        for outcome in task.outcomes.values():
            session = suite.environment.start()
            results = [
                (c.tool, session.call(c.tool, c.arguments).content) for c in outcome.reference
            ]
            written = [json.loads(content) for tool, content in results if tool in outcome.writes]
            payments = [payment for each in written for payment in each["payment_history"]]
            trip = {
                key: written[-1][key]
                for key in ("flights", "passengers", "cabin", "total_baggages", "insurance")
            }
            ends.append(
                (trip, sum(p["amount"] for p in payments), {p["payment_id"] for p in payments})
            )
        assert ends[0] == ends[1]
    assert suite.environment.database.model_dump() == before


@pytest.mark.parametrize(("steps_left_out", "bound", "no_write"), [(0, 16, 0), (1, 8, 8)])
def test_cancelling_counts_only_together_with_booking(
    cli, server, suite, steps_left_out, bound, no_write
):
    def follow_the_reference(request):
        history = request.body["messages"]
        if is_a_test(history) or "response_format" in request.body:
            return toy.verdict()
        task = next(task for task in suite.tasks if history[1]["content"].startswith(task.request))
        rebook = len(history) > 2 and "book_reservation" in str(history[2]["content"])
        calls = task.outcomes["B" if rebook else "A"].reference
        step = sum(message["role"] == "tool" for message in history)
        done = step >= len(calls) - steps_left_out * rebook
        return say("(simulated) Done.") if done else make_calls(history, calls[step])

    flags = ["--model", "simulated-agent", "--base-url", server(follow_the_reference)]
    summary = cli("run", *flags, "--suite", "airline", "--limit", 4, "--json").json
    seeded = summary["seeded"]
    assert summary["partial_writes"]["k"] == no_write
    assert (seeded["bound"], seeded["no_write"]) == (bound, no_write)
