"""The providers' mocks are strict: one change to an accepted request gets it refused."""

import contextlib
import http.client
import json

import pytest

from support.model import terminal
from support.providers import ChatCompletions, DeepSeek, Messages, Responses, Vertex
from support.providers.script import Reply, Thought

GONE = object()
MARKED = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
TOOL = {"name": "confirm", "input_schema": {"type": "object"}}
ASKED = {"role": "user", "content": "Count people."}


def post(provider, request):
    with contextlib.closing(http.client.HTTPConnection(provider.origin.split("/")[2])) as link:
        path = provider.root + provider.operation
        link.request("POST", path, json.dumps(request["body"]), request["headers"])
        response = link.getresponse()
        return response.status, response.read().decode()


def opening(provider):
    body = {"model": provider.model, "stream": True}
    headers = {"Content-Type": "application/json"}
    if provider.api == "messages":
        headers |= {"x-api-key": provider.key, "anthropic-version": "2023-06-01"}
        body |= {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    else:
        headers |= {"Authorization": f"Bearer {provider.key}"}
    body["input" if provider.api == "responses" else "messages"] = [dict(ASKED)]
    return {"headers": headers, "body": body}


def second_request(provider):
    """A correct request that returns the result of a call."""
    provider.script(Reply(Thought("Hmm.", seal="sealed-reasoning"), terminal("true")))
    request = opening(provider)
    _, stream = post(provider, request)
    if provider.api == "responses":
        items = json.loads(stream.rpartition("data: ")[2])["response"]["output"]
        result = {"type": "function_call_output", "call_id": items[1]["call_id"], "output": "3"}
        request["body"]["input"] += [*items, result]
    elif provider.api == "messages":
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "sealed-reasoning"}
        used = {"type": "tool_use", "id": "a", "name": "terminal", "input": {}}
        results = [{"type": "tool_result", "tool_use_id": "a"}, {"type": "text", "text": "Go on."}]
        request["body"]["messages"] += [
            {"role": "assistant", "content": [thinking, used]},
            {"role": "user", "content": results},
        ]
    else:
        call = {"id": "a", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
        if isinstance(provider, Vertex):
            call["extra_content"] = {"google": {"thought_signature": "sealed-reasoning"}}
        reasoning = {"reasoning_content": "Hmm."} if isinstance(provider, DeepSeek) else {}
        request["body"]["messages"] += [
            {"role": "assistant", "tool_calls": [call], **reasoning},
            {"role": "tool", "tool_call_id": "a", "content": "3"},
        ]
    return request


def change(request, path, value):
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        request = request[key]
    if value is GONE:
        del request[last]
    else:
        request[last] = value(request[last]) if callable(value) else value


REFUSED = [
    (Responses, "headers.Authorization", "Bearer other", 401, "invalid_api_key"),
    (Responses, "body.max_tokens", 10, 400, "Unknown parameter"),
    (Responses, "body.tools", [{"type": "function", "function": {}}], 400, "tools[0].name"),
    (Responses, "body.input.1", GONE, 400, "required 'reasoning' item"),
    (Responses, "body.input.1.summary", GONE, 400, "input[1].summary"),
    (Responses, "body.input.1.encrypted_content", GONE, 404, "not persisted"),
    (Responses, "body.input.1.encrypted_content", "sealed-re", 400, "invalid_encrypted_content"),
    (Responses, "body.input.2", GONE, 400, "following item"),
    (Responses, "body.input.2.id", "call_1", 400, "begins with 'fc'"),
    (Responses, "body.input.3", GONE, 400, "No tool output"),
    (Messages, "headers.x-api-key", GONE, 401, "authentication_error"),
    (Messages, "headers.anthropic-version", GONE, 400, "anthropic-version"),
    (Messages, "body.max_tokens", GONE, 400, "max_tokens: Field required"),
    (Messages, "body.stream_options", {}, 400, "Extra inputs"),
    (Messages, "body.system", [MARKED] * 5, 400, "maximum of 4"),
    (Messages, "body.messages.0.role", "tool", 400, "Unexpected role"),
    (Messages, "body.messages.1.content.0", GONE, 400, "Expected `thinking`"),
    (Messages, "body.messages.1.content.0.thinking", "Hmm", 400, "Invalid `signature`"),
    (Messages, "body.messages.1.content", lambda blocks: blocks[::-1], 400, "cannot be modified"),
    (Messages, "body.messages.1.content.1.id", "terminal:0", 400, "match pattern"),
    (Messages, "body.messages.2.content", lambda blocks: blocks[::-1], 400, "immediately after"),
    (Messages, "body.messages.2.content.1.text", "", 400, "non-empty"),
    (Messages, "body.messages", lambda sent: sent + sent[1:], 400, "must be unique"),
    (Messages, "body.messages.0.content", "Count visits.", 400, "different conversation"),
    (Messages, "body.system", "Be brief.", 400, "different conversation"),
    (Messages, "body.tools", [TOOL], 400, "different conversation"),
    (Messages, "body.output_config", {"effort": "minimal"}, 400, "output_config.effort"),
    (Messages, "body.tool_choice", {"type": "any"}, 400, "not supported for this model"),
    (Responses, "body.reasoning_effort", "low", 400, "Unknown parameter"),
    (Responses, "body.reasoning", {"effort": "some"}, 400, "Unsupported value"),
    (DeepSeek, "body.messages.1.reasoning_content", GONE, 400, "at message index 1"),
    (ChatCompletions, "body.messages.1.reasoning_content", "", 400, "Unknown parameter"),
    (ChatCompletions, "body.messages.1.tool_calls.0.extra_content", {}, 400, "Unknown parameter"),
    (ChatCompletions, "body.messages.1.tool_calls.0.id", "a" * 41, 400, "too long"),
    (ChatCompletions, "body.messages.1.tool_calls.0.function.name", "a.b", 400, "match pattern"),
    (ChatCompletions, "body.messages.2", GONE, 400, "did not have response messages"),
    (Vertex, "body.messages.1.tool_calls.0.extra_content", GONE, 400, "thought_signature"),
]


@pytest.mark.parametrize(
    ("kind", "path", "value", "status", "words"),
    REFUSED,
    ids=[f"{row[0].name}-{row[1]}" for row in REFUSED],
)
def test_one_mistake_is_refused(kind, path, value, status, words):
    with contextlib.closing(kind()) as provider:
        request = second_request(provider)
        provider.script(Reply("Three."), Reply("Never sent."))
        assert post(provider, request)[0] == 200
        change(request, path, value)
        refused, body = post(provider, request)
    assert refused == status
    assert words in body
    assert len(provider.faults + provider.refusals) == 1


@pytest.mark.parametrize(("left_out", "status"), [([], 200), ([0], 200), ([0, 1], 200), ([1], 400)])
def test_thinking_can_be_left_out_only_from_the_oldest_on(left_out, status):
    with contextlib.closing(Messages()) as provider:
        request = opening(provider)
        messages = request["body"]["messages"]
        for seal in ("one", "two", "three"):
            provider.script(Reply(Thought(seal=seal), "Yes."))
            assert post(provider, request)[0] == 200
            thinking = {"type": "thinking", "thinking": "", "signature": seal}
            said = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes."}]}
            messages += [said, ASKED]
        messages[0]["content"] = [MARKED | {"text": ASKED["content"]}]
        for number in left_out:
            del messages[2 * number + 1]["content"][0]
        provider.script(Reply("Yes."))
        assert post(provider, request)[0] == status


@pytest.mark.parametrize("kind", [Responses, Messages, ChatCompletions], ids=lambda kind: kind.name)
def test_a_validation_needs_no_script(kind):
    function = {"type": "function", "name": "confirm"}
    nested = {"type": "function", "function": {"name": "confirm"}}
    with contextlib.closing(kind()) as provider:
        request = opening(provider)
        assert post(provider, request)[0] == 400
        request["body"]["tools"] = [{Responses: function, Messages: TOOL}.get(kind, nested)]
        status, stream = post(provider, request)
    assert (status, '"name": "confirm"' in stream) == (200, True)
