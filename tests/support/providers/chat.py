"""Chat completions, as OpenAI serves them, and as Vertex, DeepSeek and Ollama do."""

import json

from support.providers.base import Heard, Refusal, require
from support.providers.openai import OpenAI
from support.providers.script import Thought, pieces

OPTIONS = """tools tool_choice parallel_tool_calls stream stream_options store reasoning_effort
    response_format temperature top_p max_completion_tokens n seed stop metadata user
    safety_identifier service_tier prompt_cache_key prompt_cache_retention"""
MESSAGE_FIELDS = {
    "system": ("role content", "name"),
    "developer": ("role content", "name"),
    "user": ("role content", "name"),
    "assistant": ("role", "content name refusal tool_calls"),
    "tool": ("role content tool_call_id", ""),
}


class ChatCompletions(OpenAI):
    name, source, api, model = "chat", "stanford-ai-api-gateway", "chat-completions", "chat-mock"
    key_variable = "STANFORD_AI_API_KEY"
    operation = "/chat/completions"
    names_events = False
    closing_events = 3
    call_options = ""
    message_fields = MESSAGE_FIELDS
    fingerprint = None

    def read(self, body):
        self.check_fields(body, "", "model messages", OPTIONS)
        self.check_model(body["model"])
        self.check_fields(body.get("stream_options", {}), "stream_options.", "", "include_usage")
        for name in ("messages", "tools"):
            require(body.get(name) != [], f"Invalid '{name}': empty array.", code="empty_array")
        heard, unanswered = Heard(effort=body.get("reasoning_effort")), []
        message = "Unrecognized request argument supplied: reasoning_effort"
        require(self.efforts or heard.effort is None, message, cause="effort")
        self.check_effort(heard.effort, "reasoning_effort")
        if body.get("tools"):
            self._check_effort_with_tools(body["model"], heard.effort)
        for index, tool in enumerate(body.get("tools", [])):
            where = f"tools[{index}].function."
            self.check_fields(tool, f"tools[{index}].", "type function")
            self.check_fields(tool["function"], where, "name", "description parameters strict")
            self.check_function(tool["function"], where)
            heard.tools.append(tool["function"]["name"])
        for index, message in enumerate(body["messages"]):
            self._read_message(message, f"messages[{index}].", unanswered, heard)
        self._check_answered(unanswered)
        heard.blocks = [body.get("tools"), *body["messages"]]
        heard.marks = range(len(heard.blocks))
        return heard

    def _check_effort_with_tools(self, model, effort):
        """With no effort named, gpt-5.4 does not reason, and gpt-5.6 does."""
        refused = (
            f"Function tools with reasoning_effort are not supported for {model} in "
            "/v1/chat/completions."
        )
        blame = {"cause": "tools-with-effort", "param": "reasoning_effort"}
        if model.startswith("gpt-5.4"):
            advice = "Please use /v1/responses instead."
            require(effort in (None, "none"), f"{refused} {advice}", **blame)
        elif model.startswith("gpt-5.6"):
            advice = "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            require(effort == "none", f"{refused} {advice}", **blame)

    def _read_message(self, message, where, unanswered, heard):
        role = message["role"]
        require(role in MESSAGE_FIELDS, f"Invalid value: '{role}'.", code="invalid_value")
        self.check_fields(message, where, *self.message_fields[role])
        if role == "tool":
            require(
                message["tool_call_id"] in unanswered,
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                "message with 'tool_calls'.",
            )
            unanswered.remove(message["tool_call_id"])
            heard.results.append(message["content"])
            return
        self._check_answered(unanswered)
        calls = message.get("tool_calls")
        require(calls != [], f"Invalid '{where}tool_calls': empty array.", code="empty_array")
        has_content = calls or message.get("content") is not None
        require(has_content, "Invalid value for 'content': expected a string, got null.")
        if role == "user" and isinstance(message["content"], list):
            for part in message["content"]:
                self.check_fields(part, f"{where}content.", f"type {part['type']}")
                if part["type"] == "image_url":
                    heard.see(part["image_url"]["url"])
        elif role == "user":
            heard.said.append(message["content"])
        for index, call in enumerate(calls or []):
            self._check_call(call, f"{where}tool_calls[{index}].")
            require(call["id"] not in unanswered, "Invalid parameter: Duplicate value for 'id'.")
            unanswered.append(call["id"])
            heard.calls.append(call["function"]["name"])

    def _check_call(self, call, where):
        self.check_fields(call, where, "id type function", self.call_options)
        self.check_fields(call["function"], f"{where}function.", "name arguments")
        self.check_length(call["id"], f"{where}id", 40)
        self.check_name(call["function"]["name"], f"{where}function.name")
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            raise Refusal(f"Invalid '{where}function.arguments': expected JSON.") from None

    def _check_answered(self, unanswered):
        require(
            not unanswered,
            "An assistant message with 'tool_calls' must be followed by tool messages responding "
            "to each 'tool_call_id'. The following tool_call_ids did not have response messages: "
            + ", ".join(unanswered),
        )

    def fit(self, exchange):
        require(
            exchange.tokens <= self.window,
            f"This model's maximum context length is {self.window} tokens. However, your messages "
            f"resulted in {exchange.tokens} tokens. Please reduce the length of the messages.",
            code="context_length_exceeded",
            cause="overflow",
        )

    def events(self, exchange, reply, name):
        head = {
            "id": self.new_id("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": 1768435200,
            "model": name,
            "system_fingerprint": self.fingerprint,
            "usage": None,
        }

        def chunk(delta, finish=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk({"role": "assistant", "content": ""})
        for part in reply.parts:
            yield from map(chunk, self.text_deltas(part))
        for delta in self.call_deltas(reply, exchange.body["model"]):
            yield chunk({"tool_calls": [delta]})
        yield chunk({}, "length" if reply.limited else "tool_calls" if reply.calls else "stop")
        counted = exchange.usage
        usage = {
            "prompt_tokens": counted.prompt,
            "prompt_tokens_details": {"cached_tokens": counted.cached},
            "completion_tokens": counted.completion,
            "total_tokens": counted.prompt + counted.completion,
        }
        is_wanted = exchange.body.get("stream_options", {}).get("include_usage")
        yield {**head, "choices": [], "usage": usage if is_wanted else None}
        yield "[DONE]"

    def text_deltas(self, part):
        return [{"content": piece} for piece in pieces(part)] if isinstance(part, str) else []

    def call_deltas(self, reply, model):
        for index, call in enumerate(reply.calls):
            begun = {"index": index, "id": call.id or self.new_id("call_"), "type": "function"}
            yield {**begun, "function": {"name": call.name, "arguments": ""}}
            for piece in pieces(call.arguments):
                yield {"index": index, "function": {"arguments": piece}}

    def error_events(self, message, code=None):
        status = {None: 500, "rate_limit_exceeded": 429}.get(code, 400)
        return [self.error(status, message, code)]


class Vertex(ChatCompletions):
    """Sends each call whole, signs the first of a reply, and wants that back within the turn."""

    name, source, model = "vertex", "custom", "google/gemini-mock"
    key_variable = "HEARTWOOD_CUSTOM_MODEL_API_KEY"
    root = "/v1/projects/study/locations/global/endpoints/openapi"
    call_options = "extra_content"
    # Google's stand-in, for calls that another model made.
    UNSIGNED = "skip_thought_signature_validator"

    def error(self, status, message, code=None):
        names = {
            401: "UNAUTHENTICATED",
            403: "PERMISSION_DENIED",
            404: "NOT_FOUND",
            429: "RESOURCE_EXHAUSTED",
            500: "INTERNAL",
            503: "UNAVAILABLE",
        }
        name = names.get(status, "INVALID_ARGUMENT")
        return [{"error": {"code": status, "message": message, "status": name}}]

    def error_events(self, message):
        return self.error(500, message)

    def read(self, body):
        heard = super().read(body)
        messages = body["messages"]
        turn = max(at for at, message in enumerate(messages) if message["role"] == "user")
        for at, message in enumerate(messages):
            for index, call in enumerate(message.get("tool_calls", [])):
                seal = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(
                    seal or index or at < turn,
                    f"Unable to submit request because function call `{call['function']['name']}` "
                    f"in the {at}. content block is missing a `thought_signature`.",
                    cause="unsigned",
                )
                if seal not in (None, self.UNSIGNED):
                    self.check_seal(seal, body["model"], "Corrupted thought signature.")
                    heard.seals.append(seal)
        return heard

    def fit(self, exchange):
        require(
            exchange.tokens <= self.window,
            f"The input token count ({exchange.tokens}) exceeds the maximum number of tokens "
            f"allowed ({self.window}).",
            cause="overflow",
        )

    def call_deltas(self, reply, model):
        thought = next((part for part in reply.parts if isinstance(part, Thought)), Thought())
        for index, call in enumerate(reply.calls):
            delta = {
                "index": index,
                "id": call.id or self.new_id("function-call-"),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            if index == 0:
                signature = {"thought_signature": self.seal(thought, model)}
                delta["extra_content"] = {"google": signature}
            yield delta


class DeepSeek(ChatCompletions):
    """Streams its reasoning as text, and wants that back on each message that has calls."""

    name, source, model = "deepseek", "custom", "deepseek-mock"
    key_variable = "HEARTWOOD_CUSTOM_MODEL_API_KEY"
    message_fields = MESSAGE_FIELDS | {
        "assistant": ("role", "content name tool_calls reasoning_content")
    }
    WORDINGS = (
        "Missing `reasoning_content` field in the assistant message at message index {}.",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
    wording = WORDINGS[0]

    def read(self, body):
        heard = super().read(body)
        for index, message in enumerate(body["messages"]):
            has_it = isinstance(message.get("reasoning_content"), str)
            require(
                has_it or "tool_calls" not in message,
                self.wording.format(index),
                code="invalid_request_error",
                cause="unreasoned",
            )
        return heard

    def text_deltas(self, part):
        if isinstance(part, Thought):
            return [{"content": None, "reasoning_content": piece} for piece in pieces(part.text)]
        return [delta | {"reasoning_content": None} for delta in super().text_deltas(part)]


class Ollama(ChatCompletions):
    """Refuses no prompt for its length. Only the usage shows that it was cut."""

    name, source, model = "ollama", "custom", "qwen-mock:8b"
    key_variable = "HEARTWOOD_CUSTOM_MODEL_API_KEY"
    fingerprint = "fp_ollama"

    def __init__(self, *, window=4096):
        super().__init__(window=window)

    def fit(self, exchange):
        """Drops the oldest messages but the system's and the last, and then half the window."""
        for message in exchange.messages[:-1]:
            if exchange.tokens > self.window and message["role"] != "system":
                encoded = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()
                exchange.dropped += len(encoded) // 4
        if exchange.tokens > self.window:
            exchange.dropped += exchange.tokens - self.window // 2
