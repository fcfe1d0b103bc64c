"""What a turn and a session have used, in tokens and in money, and the budget in dollars."""

import pytest
from playwright.sync_api import expect

from support.model import call, terminal
from support.page import visit
from support.providers import Messages
from support.providers.fixtures import only
from support.providers.script import Reply
from support.study import set_policy

SPENT = "HW-AGENT-015"
# With these, a reply that `counted` ends costs $0.50.
PRICES = {"input": 200, "output": 2500, "cached_input": 12.5}
TURN = "This turn's tokens: 5000 sent (4000 cached), 100 received; 80% from the cache; $0.50"


def counted(*calls):
    """A reply for which the service counts 5,000 tokens sent, 4,000 of them cached."""
    usage = {"prompt_tokens": 5000, "completion_tokens": 100}
    usage["prompt_tokens_details"] = {"cached_tokens": 4000}

    def step(exchange):
        event = exchange.event
        exchange.event = lambda it: event(it | {"usage": usage} if "usage" in it else it)
        call(*calls, text="Done.")(exchange)

    return step


def price(workbench, **prices):
    with (workbench.state / "config.toml").open("a") as settings:
        settings.write("\n[model.prices]\n")
        settings.writelines(f"{name} = {value}\n" for name, value in prices.items())


@pytest.fixture
def priced(heartwood):
    price(heartwood, **PRICES)
    return heartwood


def test_a_turn_and_the_session_are_counted_apart_and_outlast_a_restart(priced, model):
    model.script(counted(terminal("true")), counted(), counted())
    assert "tokens" not in priced.run("--prompt", "Go.").stdout
    assert "10000 sent (8000 cached), 200 received; 80%" in priced.run("allow").stdout
    assert TURN in priced.run("--prompt", "Again.").stdout
    priced.run("stop")
    status, view = priced.run("status").stdout, priced.json("status")
    assert "Tokens: 15000 sent (12000 cached), 300 received; 80% from the cache; $1.50" in status
    assert TURN in status
    tokens = {"prompt_tokens": 5000, "cached_tokens": 4000, "completion_tokens": 100}
    assert view["turn_usage"] == {"requests": 1, **tokens, "dollars": 0.5}
    assert view["usage"]["turn"]["dollars"] == 1.5


def test_the_page_shows_both(priced, model, page):
    model.script(counted(), counted())
    priced.ask()
    priced.ask()
    visit(priced, page)
    expect(page.locator(".spent")).to_contain_text(f"80% from the cache; $1.00. {TURN}")


def test_without_prices_no_money_is_shown_and_later_prices_do_not_reach_back(heartwood, model):
    model.script(counted(), counted())
    assert "dollars" not in heartwood.ask()["turn_usage"]
    assert "$" not in heartwood.run("status").stdout
    price(heartwood, **PRICES)
    assert heartwood.ask()["usage"]["turn"]["dollars"] == 0.5


@only(Messages)
def test_what_is_written_to_the_cache_has_its_own_price(fresh, provider):
    price(fresh, input=0, output=0, cache_write=1_000_000)
    provider.script(Reply("Hello."))
    spent = fresh.ask()["turn_usage"]
    assert 0 < spent["dollars"] <= spent["prompt_tokens"]


@pytest.mark.parametrize(
    "prices",
    [{"input": 1}, PRICES | {"input": -1}, PRICES | {"input": '"$3"'}, PRICES | {"cached": 1}],
    ids=["no-output", "negative", "text", "misspelt"],
)
def test_prices_that_make_no_sense_are_refused_with_their_place(heartwood, model, prices):
    price(heartwood, **prices)
    assert "config.toml" in heartwood.ask(status=64)["error"]["message"]
    assert model.requests == []


@pytest.mark.parametrize(("own", "cap", "allowed"), [(1.2, None, 3), (9, 1, 2), (0.5, 1, 1)])
def test_the_lower_of_budget_and_cap_ends_the_session(priced, model, own, cap, allowed):
    priced.limit(session_dollars=own)
    priced.run("actions", "set", "auto-approve-low-risk")
    priced.run("stop")
    priced.env["HEARTWOOD_POLICY"] = str(set_policy(priced, cap and {"session_dollars": cap}))
    model.script(*(counted(terminal(f"echo {step}")) for step in range(9)))
    error = priced.refused(SPENT, "--prompt", "Go.", status=1)
    assert f"has used ${allowed / 2:.2f}" in error["message"]
    priced.run("stop")
    priced.refused(SPENT, "resume", status=1)
    assert len(model.requests) == allowed
    priced.refused(SPENT, "--session-id", "other", "--prompt", "Go.", status=1)
    assert len(model.requests) == 2 * allowed


def test_a_budget_without_prices_sends_nothing_until_they_are_set(heartwood, model):
    heartwood.limit(session_dollars=5)
    assert "[model.prices]" in heartwood.refused(SPENT, "--prompt", "Go.", status=1)["hint"]
    assert model.requests == []
    price(heartwood, **PRICES)
    model.script(counted())
    assert heartwood.json("resume")["answer"] == "Done."


@pytest.mark.parametrize("other", ["nothing", "model", "service"])
def test_prices_lapse_when_another_model_is_connected(priced, model, other):
    url = model.url.replace("/v1", "/other/v1") if other == "service" else model.url
    priced.setup(url, model_id="another" if other == "model" else "scripted")
    assert ("prices" in (priced.state / "config.toml").read_text()) == (other == "nothing")
