"""`heartwood models list`, `refresh`, `connect` and `validate`, on each API."""

import pytest

from support.model import respond
from support.providers import ChatCompletions, Messages, Responses
from support.providers.fixtures import address, only, recorded
from support.providers.script import Reply
from support.secrets import assert_kept_nowhere
from support.workbench import CANARY_KEY

DECISION = "model_call.decision.recorded"


def names(listing):
    return sorted(model["id"] for model in listing["models"])


@only(Messages)
def test_list_shows_the_model_and_the_routes_and_sends_nothing(fresh, serve, provider):
    other = serve(Responses)
    listed = fresh.json("models", "list")
    assert (listed["model"]["source"], listed["model"]["id"]) == ("anthropic", provider.model)
    routes = {(route["source"], route["base_url"]) for route in listed["routes"]}
    routes -= {("custom", None), ("heartwood", None)}
    assert routes == {("anthropic", provider.url), ("openai", other.url)}
    shown = fresh.run("models", "list").stdout
    assert all(word in shown for word in (provider.model, "anthropic", "openai"))
    assert provider.requests + provider.listings + other.requests + other.listings == []


class TestRefresh:
    @only(Responses, Messages, ChatCompletions)
    def test_it_lists_the_connected_services_models(self, fresh, provider):
        assert names(fresh.json("models", "refresh")) == sorted(provider.models)
        assert provider.models[1] in fresh.run("models", "refresh").stdout
        assert provider.requests == []

    @only(Messages)
    def test_it_reads_every_page(self, fresh, provider):
        provider.models = [f"claude+{number} &b" for number in range(2050)]
        listing = fresh.json("models", "refresh")
        assert names(listing) == sorted(provider.models)
        assert {model["context_tokens"] for model in listing["models"]} == {provider.window}
        assert len(provider.listings) >= 3

    @only(Messages)
    def test_a_list_that_never_ends_is_given_up(self, fresh, provider):
        page = provider.page({}) | {"has_more": True}
        provider.page = lambda query: page
        result = fresh.run("--json", "models", "refresh", status=None)
        assert "error" in result.json or names(result.json) == sorted(provider.models)
        assert len(provider.listings) <= 1000

    @only(Responses)
    def test_it_asks_another_source_without_connecting_it(self, fresh, serve, provider):
        other = serve(Messages)
        assert names(fresh.json("models", "refresh", "anthropic")) == sorted(other.models)
        assert provider.listings == []
        assert fresh.json("models", "list")["model"]["id"] == provider.model

    def test_it_asks_a_custom_address_in_the_api_that_is_named(self, heartwood, serve):
        other = serve(Messages)
        heartwood.run("stop")
        flags = ["custom", "--base-url", other.url, "--api", "messages"]
        env = {"HEARTWOOD_CUSTOM_MODEL_API_KEY": other.key}
        assert names(heartwood.json("models", "refresh", *flags, env=env)) == sorted(other.models)

    @only(Responses, Messages)
    def test_a_refused_key_is_named_as_the_cause(self, fresh, provider):
        provider.key = "another"
        error = fresh.refused("HW-AGENT-008", "models", "refresh", status=1)
        assert_kept_nowhere(fresh, [error], CANARY_KEY)

    @only(Responses)
    def test_a_key_or_an_escape_in_a_name_is_not_printed(self, fresh, provider):
        provider.models += [f"ft-{provider.key}", "clear\x1b[2J"]
        outputs = [fresh.run("models", "refresh"), fresh.run("--json", "models", "refresh")]
        assert all(provider.model in output.stdout for output in outputs)
        assert "\x1b[2J" not in outputs[0].stdout
        assert CANARY_KEY not in repr(outputs)

    @only(Responses)
    def test_a_page_that_is_no_list_is_a_typed_failure(self, fresh, provider):
        provider.listing = lambda exchange: respond(200, b"<html>Sign in</html>")
        fresh.refused("HW-AGENT-012", "models", "refresh", status=1)


class TestConnect:
    @only(Responses)
    def test_the_next_turn_goes_to_the_new_model(self, fresh, serve, provider):
        other = serve(Messages)
        fresh.run("models", "connect", "anthropic", other.model, "--context-tokens", 40_000)
        assert other.requests == []
        other.script(Reply("Hello."))
        assert fresh.ask()["answer"] == "Hello."
        assert (other.requests[0].body["max_tokens"], provider.requests) == (10_000, [])

    def test_it_does_not_confirm_a_project(self, fresh, serve):
        provider = serve(Responses)
        fresh.refused("HW-PROJECT-002", "models", "connect", "openai", provider.model)
        assert not fresh.state.exists()

    @pytest.mark.parametrize("kind", [Responses, Messages], ids=lambda kind: kind.name)
    def test_an_api_is_not_left_over_from_the_model_before(self, fresh, serve, model, kind):
        provider = serve(kind)
        fresh.setup(provider.url, "--api", provider.api)
        fresh.run("models", "connect", "custom", "scripted", "--base-url", model.url)
        model.script(respond(401, {}))
        fresh.json("--prompt", "Go.", status=1)
        assert [request.path for request in model.requests] == ["/v1/chat/completions"]


class TestValidate:
    def test_it_sends_nothing_of_the_project_and_is_recorded(self, fresh, provider):
        (fresh.project / "AGENTS.md").write_text("The wombat study.\n")
        result = fresh.json("models", "validate")
        (request,) = provider.requests
        assert (result["valid"], result["answered_by"]) == (True, f"{provider.model}-2026-01-15")
        assert result["usage"]["prompt_tokens"] == request.usage.prompt
        assert [word for word in (b"wombat", b"AGENTS", b"study") if word in request.raw] == []

        (decision,) = recorded(fresh, DECISION, "--project")
        assert (decision["decision"], decision["purpose"]) == ("allow", "validation")
        assert decision["request_bytes"] == len(request.raw)
        assert len(recorded(fresh, "project.model_validated", "--project")) == 1
        assert fresh.json("status")["answer"] is None

    def test_a_wrong_name_and_a_wrong_key_are_told_apart(self, fresh, provider):
        fresh.run("models", "connect", provider.source, "no-such-model", *address(provider))
        fresh.refused("HW-AGENT-010", "models", "validate", status=1)
        provider.key = "another"
        fresh.refused("HW-AGENT-008", "models", "validate", status=1)
        assert provider.refusals == ["model", "key"]
        assert len(recorded(fresh, DECISION, "--project")) == 2

    @only(Messages)
    def test_a_model_with_a_small_output_limit_is_valid(self, fresh, provider):
        provider.most_output = 4096
        assert fresh.json("models", "validate")["valid"]
