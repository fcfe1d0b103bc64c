"""What one provider or model does differently from the rest."""

import pytest

from support.jobs import GATED, job, wait_for_end
from support.model import CONFIRM, editor, respond, terminal
from support.providers import Bedrock, ChatCompletions, DeepSeek, Messages, Ollama, Responses
from support.providers.fixtures import connect, entries, only
from support.providers.script import Reply, Thought, failure
from support.study import write
from support.turns import open_gate
from support.workbench import wait_until

THREE = only(Responses, Messages, ChatCompletions)
TASK = "Count the people with diabetes."


def named(value):
    return getattr(value, "name", None)


def choose(workbench, provider, model=None, effort=None):
    if model:
        provider.models.append(model)
        connect(workbench, provider, model=model)
    if effort:
        settings = workbench.state / "config.toml"
        chosen = f'[model]\nreasoning_effort = "{effort}"\n'
        settings.write_text(settings.read_text().replace("[model]\n", chosen))


def work(workbench, text=TASK):
    """Allows all that is proposed, and returns the view at the end of the turn."""
    view = workbench.ask(text)
    while view["pending"]:
        view = workbench.json("allow")
    return view


def turn(workbench, provider, *calls):
    provider.script(*(Reply(Thought("Next."), call) for call in calls))
    provider.script(Reply(Thought("That is all."), "Done."))
    assert work(workbench)["answer"] == "Done."


def long_outputs(count):
    """Each is 3 kB."""
    return [terminal(f"seq {number}1000 {number}1430") for number in range(1, count + 1)]


def failed(workbench, *command):
    return workbench.json(*(command or ("--prompt", TASK)), status=1)["error"]


def efforts(provider):
    """Those of the requests that were accepted."""
    return [request.heard.effort for request in provider.requests if request.heard]


def assistants(request, field):
    items = request.body.get("input") or request.messages
    return [item.get(field) for item in items if item.get("role") == "assistant"]


@only(ChatCompletions)
class TestToolsWithReasoningOnChatCompletions:
    def test_a_model_that_can_do_without_an_effort_is_asked_again(self, fresh, provider):
        choose(fresh, provider, "gpt-5.4")
        fresh.limit(model_retries=0)
        turn(fresh, provider, terminal("true"))
        assert (provider.refusals, efforts(provider)) == (["tools-with-effort"], [None, None])
        assert fresh.json("models", "validate")["valid"]

    @pytest.mark.parametrize("command", [(), ("models", "validate")], ids=["turn", "validate"])
    def test_one_that_cannot_is_pointed_to_responses(self, fresh, provider, command):
        choose(fresh, provider, "gpt-5.6")
        assert "--api responses" in failed(fresh, *command)["hint"]
        assert provider.refusals in (["tools-with-effort"], ["tools-with-effort"] * 2)

    def test_it_works_when_told_not_to_reason(self, fresh, provider):
        choose(fresh, provider, "gpt-5.6", "none")
        assert fresh.json("models", "validate")["valid"]
        turn(fresh, provider)
        assert (provider.refusals, efforts(provider)) == ([], ["none", "none"])


@pytest.mark.parametrize(
    ("host", "flags", "api"),
    [
        ("example.openai.azure.com", [], "responses"),
        ("example.openai.azure.com", ["--api", "chat-completions"], "chat-completions"),
        ("openai.azure.com.example.test", [], "chat-completions"),
    ],
    ids=["azure", "as-told", "elsewhere"],
)
def test_azure_is_connected_through_responses(heartwood, nothing_leaves, host, flags, api):
    address = f"https://{host}/openai/v1"
    heartwood.run("models", "connect", "custom", "gpt-5.6", "--base-url", address, *flags)
    assert (heartwood.json("models", "list")["model"].get("api") or "chat-completions") == api


class TestValidation:
    @THREE
    def test_it_offers_one_tool_and_passes_when_that_is_called(self, fresh, provider):
        assert fresh.json("models", "validate")["valid"]
        [request] = provider.requests
        [tool] = request.body["tools"]
        tool = tool.get("function", tool)
        arguments = (tool.get("parameters") or tool["input_schema"])["properties"]
        assert tool["name"] == "confirm"
        assert {name: it["type"] for name, it in arguments.items()} == {"word": "string"}

    @THREE
    def test_any_other_reply_fails(self, fresh, provider):
        for reply in (Reply("OK"), Reply(terminal("touch ran"))):
            provider.script(reply)
            assert "tool" in failed(fresh, "models", "validate")["message"]
        provider.script(Reply(Thought("Hmm."), "Certainly.", CONFIRM))
        assert fresh.json("models", "validate")["valid"]
        assert len(provider.requests) == 3


class TestEffort:
    @pytest.mark.parametrize(
        ("provider", "defaults"),
        [
            (Responses, {"gpt-5": "medium", "gpt-6-mini": "medium", "o3": "medium"}),
            (Responses, {"gpt-4.1": None, "gpt-oss-120b": None, "olmo-3": None}),
            (ChatCompletions, {"gpt-5.1": "medium", "o4-mini": "medium", "claude-opus-4-6": None}),
            (Messages, {"claude-sonnet-4-6": "high", "claude-opus-5": "high"}),
            (Messages, {"claude-haiku-4-5-20251001": None, "claude-opus-4-20250514": None}),
        ],
        ids=named,
        indirect=["provider"],
    )
    def test_the_default_follows_the_models_name(self, fresh, provider, defaults):
        for model in defaults:
            choose(fresh, provider, model)
            turn(fresh, provider)
        assert dict(zip(defaults, efforts(provider), strict=True)) == defaults
        for request in provider.requests if provider.api == "messages" else []:
            assert ("thinking" in request.body) == bool(request.heard.effort)

    @pytest.mark.parametrize(
        ("provider", "model", "effort", "sent"),
        [
            (Responses, "gpt-5", "xhigh", {"reasoning": {"effort": "xhigh"}}),
            (Responses, "gpt-5.1", "none", {"reasoning": {"effort": "none"}}),
            (ChatCompletions, None, "minimal", {"reasoning_effort": "minimal"}),
            (
                Messages,
                None,
                "max",
                {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}},
            ),
            (Messages, "claude-opus-4-6", "none", {}),
        ],
        ids=named,
        indirect=["provider"],
    )
    def test_the_setting_is_sent_in_each_apis_terms(self, fresh, provider, model, effort, sent):
        choose(fresh, provider, model, effort)
        turn(fresh, provider)
        [request] = provider.requests
        fields = ("reasoning", "reasoning_effort", "thinking", "output_config")
        assert {name: request.body[name] for name in fields if name in request.body} == sent

    @only(Responses)
    def test_an_unknown_setting_is_refused_with_the_known_ones(self, fresh, provider):
        choose(fresh, provider, effort="heroic")
        error = fresh.json("--prompt", TASK, status=64)["error"]
        assert ("xhigh" in str(error), provider.requests) == (True, [])

    @THREE
    def test_a_default_that_is_refused_is_dropped(self, fresh, provider):
        choose(fresh, provider, "claude-opus-4-6" if provider.api == "messages" else "gpt-5")
        fresh.limit(model_retries=0)
        provider.efforts = ()
        turn(fresh, provider, terminal("true"))
        assert (provider.refusals, efforts(provider)) == (["effort"], [None, None])

    @THREE
    def test_a_setting_that_is_refused_is_named(self, fresh, provider):
        choose(fresh, provider, effort="xhigh")
        provider.efforts = ("low", "medium", "high")
        assert "reasoning_effort" in failed(fresh)["hint"]
        assert (provider.refusals, len(provider.requests)) == (["effort"], 1)


def in_stream(event, message, code):
    """After the reply has begun. On Responses, event 0 is `error` and 1 is `response.failed`."""

    def step(exchange):
        exchange.send([exchange.provider.error_events(message, code)[event]])

    return Reply("Well").interrupted(step, events=2)


class TestOpenAI:
    @only(Responses, ChatCompletions)
    @pytest.mark.parametrize(
        ("code", "words"),
        [
            ("bio_policy", "This content was flagged for possible biological risk."),
            ("invalid_prompt", "Invalid prompt: we've limited access to this content for safety."),
        ],
        ids=["bio_policy", "invalid_prompt"],
    )
    def test_a_refusal_by_policy_is_not_retried(self, fresh, provider, code, words):
        fresh.limit(model_retries=1)
        events = range(len(provider.error_events(words, code)))
        refusals = [failure(400, words, code=code), *(in_stream(n, words, code) for n in events)]
        for number, refusal in enumerate(refusals, 1):
            provider.script(refusal)
            assert "policy" in failed(fresh)["message"], number
            assert len(provider.requests) == number

    @pytest.mark.parametrize(
        ("provider", "event", "wait", "wait_ms"),
        [
            (Responses, 1, "1.5s", 1500),
            (Responses, 0, "640ms", 640),
            (ChatCompletions, 0, "0.6s", 600),
        ],
        ids=named,
        indirect=["provider"],
    )
    def test_a_wait_that_a_stream_names_is_kept(self, fresh, provider, event, wait, wait_ms):
        words = (
            "Rate limit reached for gpt-5.1 on tokens per min (TPM): Limit 30000, Used 22999, "
            f"Requested 7751. Please try again in {wait}. Visit the page on rate limits."
        )
        provider.script(in_stream(event, words, "rate_limit_exceeded"))
        turn(fresh, provider)
        assert [entry["wait_ms"] for entry in entries(fresh, "retry")] == [wait_ms]
        first, second = provider.requests
        assert second.received_at - first.received_at >= wait_ms / 1000

    @only(Responses)
    @pytest.mark.parametrize("thoughts", [[], [Thought()]], ids=["alone", "with-reasoning"])
    def test_a_messages_phase_always_goes_back(self, fresh, provider, thoughts):
        provider.script(Reply(*thoughts, "Looking.", terminal("true")))
        provider.script(*[Reply(*thoughts, "Done.")] * 3)
        work(fresh)
        work(fresh)
        fresh.run("stop")
        work(fresh)
        phases = ["commentary", "final_answer", "final_answer"]
        sent = [assistants(request, "phase") for request in provider.requests]
        assert sent == [phases[:count] for count in range(4)]


@only(Messages)
class TestAnthropic:
    """The mock fails a test in which thinking comes back after a history that has changed."""

    def assert_all_thinking_came_back(self, provider):
        assert provider.refusals == []
        assert provider.requests[-1].heard.seals == list(provider.seals)[:-1]

    def test_steps_after_a_picture(self, fresh, provider):
        source = "from IPython.display import display_png\ndisplay_png('iVBORw0KGgo=', raw=True)"
        create = "notebook", {"command": "create", "path": "plot.ipynb", "source": source}
        run = "notebook", {"command": "run", "path": "plot.ipynb"}
        turn(fresh, provider, create, run, terminal("echo 1"), terminal("echo 2"))
        assert provider.requests[2].heard.pictures == ["iVBORw0KGgo="]
        self.assert_all_thinking_came_back(provider)

    def test_a_turn_after_files_changed_and_one_after_a_restart(self, fresh, provider):
        turn(fresh, provider, editor("create", "count.py", file_text="print(3)\n"))
        write(fresh, "plot.R", "print(4)\n")
        turn(fresh, provider, terminal("rm count.py"))
        provider.script(Reply(Thought(), terminal("touch table.py")), Reply(Thought(), "Done."))
        fresh.ask()
        fresh.run("stop")
        write(fresh, "model.R", "print(5)\n")
        assert fresh.json("allow")["answer"] == "Done."
        self.assert_all_thinking_came_back(provider)

    def test_a_jobs_end(self, fresh, provider):
        turn(fresh, provider, job(GATED))
        provider.script(Reply(Thought(), "It has ended."))
        open_gate(fresh)
        wait_until(lambda: len(provider.requests) == 3)
        wait_for_end(fresh)
        turn(fresh, provider)
        self.assert_all_thinking_came_back(provider)

    def test_condensing(self, fresh, provider):
        connect(fresh, provider, "--context-tokens", 8000)
        turn(fresh, provider, *long_outputs(8))
        fresh.run("stop")
        turn(fresh, provider, terminal("true"))
        assert entries(fresh, "shortened")
        assert provider.refusals == []
        assert any(request.heard.seals for request in provider.requests[-2:])

    @pytest.mark.parametrize("steps", [0, 1], ids=["at-once", "after-a-result"])
    def test_a_turn_can_end_with_no_content(self, fresh, provider, steps):
        provider.script(*[Reply(Thought(), terminal("true"))] * steps, Reply())
        view = work(fresh)
        assert (view["status"], view["error"], len(provider.requests)) == ("idle", None, steps + 1)
        turn(fresh, provider)


class TestDeepSeek:
    @only(DeepSeek)
    def test_reasoning_goes_back_on_its_message_and_is_not_shown(self, fresh, provider):
        thoughts = ["Perhaps the wombat table — β.", "Then the other one."]
        provider.script(*(Reply(Thought(it), terminal(f"echo {len(it)}")) for it in thoughts))
        provider.script(Reply("Done."))
        fresh.ask()
        fresh.json("allow")
        fresh.run("stop")
        fresh.json("allow")
        turn(fresh, provider)
        sent = [assistants(request, "reasoning_content")[:2] for request in provider.requests]
        assert (sent, provider.refusals) == ([[], thoughts[:1], thoughts, thoughts], [])
        assert "wombat" not in fresh.run("--json", "replay").stdout

    @only(DeepSeek)
    def test_it_does_so_after_condensing(self, fresh, provider):
        connect(fresh, provider, "--context-tokens", 8000)
        turn(fresh, provider, *long_outputs(8))
        assert entries(fresh, "shortened")
        assert provider.refusals == []

    @only(ChatCompletions)
    @pytest.mark.parametrize("wording", DeepSeek.WORDINGS, ids=["missing", "pass-back"])
    def test_another_models_calls_get_an_empty_one(self, fresh, serve, provider, wording):
        deepseek = serve(DeepSeek)
        deepseek.wording = wording
        turn(fresh, provider, terminal("echo 1"))
        connect(fresh, deepseek)
        turn(fresh, deepseek, terminal("echo 2"))
        first, _, own = assistants(deepseek.requests[-1], "reasoning_content")
        assert (first, own, len(deepseek.refusals) <= 1) == ("", "Next.", True)
        # The first service knows no such field.
        connect(fresh, provider)
        turn(fresh, provider)


@only(Ollama)
class TestOllama:
    def script(self, provider, *calls):
        """A prompt that was cut gets a reply of its own, and takes no step."""
        steps = iter([*map(Reply, calls), Reply("Done.")])
        astray = Reply("Astray.", terminal("touch astray"))
        provider.script(*[lambda it: (astray if it.dropped else next(steps))(it)] * 30)

    def test_a_reply_to_a_prompt_that_was_cut_is_discarded(self, fresh, provider):
        self.script(provider, *long_outputs(5))
        view = work(fresh)
        assert "astray" not in fresh.run("--json", "replay").stdout.lower()
        assert (view["answer"], len(view["actions"])) == ("Done.", 5)
        assert 1 <= sum(bool(request.dropped) for request in provider.requests) <= 2
        assert entries(fresh, "shortened")
        assert TASK in "".join(provider.requests[-1].heard.said)

    def test_a_message_that_cannot_fit_names_the_setting(self, fresh, provider):
        self.script(provider)
        view = fresh.json("--prompt", TASK * 700, status=1)
        assert "OLLAMA_CONTEXT_LENGTH" in view["error"]["hint"]
        assert (view["actions"], view["pending"]) == ([], None)

    def test_a_larger_window_is_used(self, fresh, provider):
        provider.window = 32_768
        self.script(provider, *long_outputs(5))
        assert work(fresh)["answer"] == "Done."
        assert provider.requests[-1].tokens > 4096
        assert (len(provider.requests), entries(fresh, "shortened")) == (6, [])


class TestBedrock:
    @only(Bedrock)
    def test_its_overflow_shortens_the_history(self, fresh, provider):
        provider.window = 6000
        turn(fresh, provider, *long_outputs(7))
        assert set(provider.refusals) == {"overflow"}
        assert entries(fresh, "shortened")

    @only(ChatCompletions)
    def test_so_does_one_that_a_gateway_passes_on_bare(self, fresh, provider):
        provider.script(*map(Reply, long_outputs(4)))
        provider.script(respond(400, {"message": "Input is too long for requested model."}))
        turn(fresh, provider)
        assert len(provider.requests[-1].raw) < len(provider.requests[-2].raw)
