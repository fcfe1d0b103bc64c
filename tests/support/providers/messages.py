"""Anthropic's Messages API, with a model that thinks whether or not it is asked to."""

import hashlib
import itertools
import json

from support.providers.base import NAME, Heard, Provider, require
from support.providers.script import Call, Thought, pieces

VERSIONS = ("2023-06-01", "2026-10-21")
OPTIONS = """system tools tool_choice stream thinking temperature top_p top_k stop_sequences
    metadata output_config service_tier cache_control"""
BLOCK_FIELDS = {
    "text": ("type text", "cache_control citations"),
    "image": ("type source", "cache_control"),
    "thinking": ("type thinking signature", ""),
    "redacted_thinking": ("type data", ""),
    "tool_use": ("type id name input", "cache_control"),
    "tool_result": ("type tool_use_id", "content is_error cache_control"),
}
BLOCKS_OF = {
    "system": ["text"],
    "user": ["text", "image", "tool_result"],
    "assistant": ["text", "thinking", "redacted_thinking", "tool_use"],
}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "api_error",
    529: "overloaded_error",
}


class Messages(Provider):
    name, source, api, model = "messages", "anthropic", "messages", "claude-mock"
    key_variable = "ANTHROPIC_API_KEY"
    operation = "/messages"
    closing_events = 2
    missing = "{}: Field required"
    unknown = "{}: Extra inputs are not permitted"
    # A model from before adaptive thinking has none.
    efforts = ("low", "medium", "high", "xhigh", "max")

    def __init__(self, *, most_output=64_000, **options):
        super().__init__(**options)
        self.most_output = most_output
        self._layouts = {}
        # For each seal: the history before its message, and the seal before it.
        self._bindings = {}

    def authenticate(self, headers):
        # Anthropic's own client now sends its key as a bearer token.
        given = headers["x-api-key"] or headers.get("Authorization", "").partition("Bearer ")[2]
        require(given, "x-api-key header is required", 401, cause="key")
        require(given == self.key, "invalid x-api-key", 401, cause="key")
        version = headers["anthropic-version"]
        require(version, "anthropic-version: header is required")
        require(version in VERSIONS, f'anthropic-version: "{version}" is not a valid version')

    def error(self, status, message, code=None):
        error = {"type": ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
        return {"type": "error", "error": error, "request_id": self.new_id("req_")}

    def error_events(self, message):
        return [self.error(529, message)]

    def page(self, query):
        self.check_fields(query, "", "", "limit after_id before_id")
        limit, after = int(query.get("limit", 20)), query.get("after_id")
        require(1 <= limit <= 1000, "limit: Input should be less than or equal to 1000")
        require(after is None or after in self.models, f"after_id: no such model: {after}")
        start = self.models.index(after) + 1 if after else 0
        names = self.models[start : start + limit]
        listed = {
            "type": "model",
            "created_at": "2026-01-15T00:00:00Z",
            "lifecycle": "active",
            "max_input_tokens": self.window,
            "max_tokens": self.most_output,
        }
        return {
            "data": [{"id": name, "display_name": name.title(), **listed} for name in names],
            "has_more": start + limit < len(self.models),
            "first_id": names[0] if names else None,
            "last_id": names[-1] if names else None,
        }

    def read(self, body):
        self.check_fields(body, "", "model messages max_tokens", OPTIONS)
        require(body["model"] in self.models, f"model: {body['model']}", 404, cause="model")
        require(body["messages"], "messages: at least one message is required")
        require(
            body.get("tool_choice", {}).get("type") not in ("tool", "any"),
            'tool_choice: type "tool" and "any" are not supported for this model.',
        )
        heard = Heard(effort=self._read_effort(body))
        for index, tool in enumerate(body.get("tools", [])):
            self._read_tool(tool, f"tools.{index}.custom.", heard)
        if body.get("system"):
            self._read_blocks(body["system"], "system", "system", heard)
        for index, message in enumerate(body["messages"]):
            self.check_fields(message, f"messages.{index}.", "role content")
            role = message["role"]
            require(role in ("user", "assistant"), f'messages: Unexpected role "{role}"')
            self._read_blocks(message["content"], role, f"messages.{index}.content", heard)
        turns = _turns(body)
        require(turns[0][0] == "user", 'messages: first message must use the "user" role')
        self._check_pairs(turns)
        require(turns[-1][0] == "user", "The conversation must end with a user message.")
        self._check_thinking(turns, body, heard)
        if "cache_control" in body:
            heard.marks.append(len(heard.blocks) - 1)
        message = "A maximum of 4 blocks with cache_control may be provided."
        require(len(heard.marks) <= 4, f"{message} Found {len(heard.marks)}.")
        self._check_bindings(turns, body)
        return heard

    def _read_effort(self, body):
        thinking, config = body.get("thinking"), body.get("output_config", {})
        self.check_fields(config, "output_config.", "", "effort format")
        if thinking is not None:
            budget = "budget_tokens" if thinking.get("type") == "enabled" else ""
            self.check_fields(thinking, "thinking.", f"type {budget}", "display")
            message = "adaptive thinking is not supported on this model"
            require(self.efforts or thinking["type"] != "adaptive", message, cause="effort")
        if "effort" in config:
            message = "This model does not support the effort parameter."
            require(self.efforts, message, cause="effort")
            message = f"output_config.effort: Input should be {', '.join(map(repr, self.efforts))}"
            require(config["effort"] in self.efforts, message, cause="effort")
        return config.get("effort")

    def _read_tool(self, tool, where, heard):
        self.check_fields(tool, where, "name input_schema", "type description strict cache_control")
        self._check_name(tool["name"], f"{where}name")
        require(tool["name"] not in heard.tools, "tools: Tool names must be unique.")
        schema = tool["input_schema"]
        require(schema.get("type") == "object", f"{where}input_schema.type: should be 'object'")
        require(
            {"oneOf", "allOf", "anyOf"}.isdisjoint(schema),
            f"{where}input_schema: does not support oneOf, allOf, or anyOf at the top level",
        )
        heard.tools.append(tool["name"])
        self._note(tool, where, heard)

    def _read_blocks(self, content, role, place, heard):
        require(content, f"{place}: all messages must have non-empty content")
        for index, block in enumerate(_blocks(content)):
            kind = block["type"]
            where = f"{place}.{index}.{kind}."
            require(kind in BLOCKS_OF[role], f"{where} is not allowed in a `{role}` message")
            self.check_fields(block, where, *BLOCK_FIELDS[kind])
            if kind == "text":
                self._check_text(block)
                if role == "user":
                    heard.said.append(block["text"])
            elif kind == "image":
                self.check_fields(block["source"], f"{where}source.", "type media_type data")
                heard.see("data:{media_type};{type},{data}".format(**block["source"]))
            elif kind == "tool_use":
                self._check_name(block["id"], f"{where}id")
                self._check_name(block["name"], f"{where}name")
                message = f"{where}input: Input should be a valid dictionary"
                require(isinstance(block["input"], dict), message)
                heard.calls.append(block["name"])
            elif kind == "tool_result":
                heard.results.append(self._read_result(block, where))
            self._note(block, where, heard)

    def _read_result(self, block, where):
        content = block.get("content", "")
        message = f"{where}content: cannot be empty if `is_error` is true"
        require(content or not block.get("is_error"), message)
        if isinstance(content, str):
            return content
        for inner in content:
            self._check_text(inner)
        return "".join(inner["text"] for inner in content)

    def _check_text(self, block):
        require(block["text"], "messages: text content blocks must be non-empty")
        message = "messages: text content blocks must contain non-whitespace text"
        require(block["text"].strip(), message)

    def _check_name(self, name, where):
        message = f"{where}: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
        require(NAME.fullmatch(name) and len(name) <= 128, message)

    def _note(self, block, where, heard):
        if mark := block.get("cache_control"):
            self.check_fields(mark, f"{where}cache_control.", "type", "ttl")
            require(mark["type"] == "ephemeral", f"{where}cache_control: should be 'ephemeral'")
            heard.marks.append(len(heard.blocks))
        heard.blocks.append({key: block[key] for key in block if key != "cache_control"})

    def _check_pairs(self, turns):
        seen, asked = set(), []
        for index, (_, blocks) in enumerate([*turns, ("user", [])]):
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            first = {block.get("tool_use_id") for block in blocks[: len(results)]}
            require(
                first.issuperset(asked),
                f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(asked)}. Each `tool_use` block must have a "
                "corresponding `tool_result` block in the next message.",
            )
            message = f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks"
            require(sorted(results) == sorted(asked), message)
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for identity in asked:
                require(identity not in seen, f"messages.{index}: `tool_use` ids must be unique")
                seen.add(identity)

    def _check_thinking(self, turns, body, heard):
        for index, (_, blocks) in enumerate(turns):
            for seal, block in zip(_layout(blocks), blocks, strict=True):
                if seal is not None:
                    message = f"messages.{index}.content: Invalid `signature` in `thinking` block"
                    self.check_seal(seal, body["model"], message)
                    text = self.seals[seal][1]
                    require(block.get("thinking", text) == text, message)
                    heard.seals.append(seal)
        if len(turns) < 2 or turns[-1][1][0]["type"] != "tool_result":
            return
        latest = _layout(turns[-2][1])
        if seal := next(filter(None, latest), None):
            require(
                _outline(latest) == _outline(self._layouts[seal]),
                f"messages.{len(turns) - 2}.content: `thinking` or `redacted_thinking` blocks in "
                "the latest assistant message cannot be modified. These blocks must remain as "
                "they were in the original response.",
            )
        # Adaptive thinking lets a turn go on without its blocks. A fixed budget does not.
        require(
            seal or body.get("thinking", {}).get("type") != "enabled",
            f"messages.{len(turns) - 2}.content.0.type: Expected `thinking` or "
            "`redacted_thinking`, but found `tool_use`.",
        )

    def _check_bindings(self, turns, body):
        """Thinking may be left out from the oldest on. Nothing else before a block may change."""
        earlier = None
        for index, ((_, blocks), history) in enumerate(zip(turns, _histories(body), strict=False)):
            for at, seal in enumerate(_layout(blocks)):
                if seal is not None:
                    bound_history, bound_seal = self._bindings[seal]
                    require(
                        history == bound_history and earlier in (None, bound_seal),
                        f"messages.{index}.content.{at}: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation. Remove the block, or set "
                        '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
                    )
                    earlier = seal

    def fit(self, exchange):
        tokens, output = exchange.tokens, exchange.body["max_tokens"]
        require(
            output <= self.most_output,
            f"max_tokens: {output} > {self.most_output}, which is the maximum allowed number of "
            f"output tokens for {exchange.body['model']}",
            cause="output-limit",
        )
        message = f"prompt is too long: {tokens} tokens > {self.window} maximum"
        require(tokens <= self.window, message, cause="overflow")
        require(
            tokens + output <= self.window,
            f"input length and `max_tokens` exceed context limit: {tokens} + {output} > "
            f"{self.window}, decrease input length or `max_tokens` and try again",
            cause="output-limit",
        )

    def events(self, exchange, reply, name):
        counted = exchange.usage
        usage = {
            "input_tokens": counted.prompt - counted.cached - counted.newly_cached,
            "cache_read_input_tokens": counted.cached,
            "cache_creation_input_tokens": counted.newly_cached,
            "output_tokens": 1,
        }
        message = {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": name,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }
        yield {"type": "message_start", "message": message}
        yield {"type": "ping"}
        layout = []
        *_, history = _histories(exchange.body)
        for index, part in enumerate(reply.parts):
            seal = self.seal(part, exchange.body["model"]) if isinstance(part, Thought) else None
            if seal:
                earlier = [None, *exchange.heard.seals, *filter(None, layout)][-1]
                self._bindings[seal] = (history, earlier)
            layout.append(seal)
            self._layouts[seal] = layout
            begun, deltas = self._block(part, seal)
            yield {"type": "content_block_start", "index": index, "content_block": begun}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        reason = "max_tokens" if reply.limited else "tool_use" if reply.calls else "end_turn"
        # The counts here are totals, not additions to the first ones.
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": reason, "stop_sequence": None},
            "usage": usage | {"output_tokens": counted.completion},
        }
        yield {"type": "message_stop"}

    def _block(self, part, seal):
        if isinstance(part, str):
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(part)]
            return {"type": "text", "text": ""}, deltas
        if isinstance(part, Call):
            begun = {"type": "tool_use", "id": part.id or self.new_id("toolu_"), "name": part.name}
            sent = ["", *([] if part.arguments == "{}" else pieces(part.arguments))]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in sent]
            return {**begun, "input": {}}, deltas
        if part.redacted:
            return {"type": "redacted_thinking", "data": seal}, []
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(part.text)]
        signature = {"type": "signature_delta", "signature": seal}
        return {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]


class Bedrock(Messages):
    """Words an overflow in its own way, with no counts."""

    name = "bedrock"

    def fit(self, exchange):
        message = "Input is too long for requested model."
        require(exchange.tokens <= self.window, message, cause="overflow")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _turns(body):
    """Neighbours with one role count as one message."""
    return [
        (role, [block for message in run for block in _blocks(message["content"])])
        for role, run in itertools.groupby(body["messages"], lambda message: message["role"])
    ]


def _histories(body):
    """A digest of what comes before each turn, and then of it all, without thinking or marks."""
    digest = hashlib.sha256()
    opening = [*body.get("tools", []), *_blocks(body.get("system", []))]
    for role, blocks in [("system", opening), *_turns(body)]:
        for block, seal in zip(blocks, _layout(blocks), strict=True):
            if seal is None:
                plain = [role, block | {"cache_control": None}]
                digest.update(json.dumps(plain, sort_keys=True).encode())
        yield digest.digest()


def _layout(blocks):
    """Each block's seal, or None."""
    return [block.get("signature", block.get("data")) for block in blocks]


def _outline(layout):
    """The seals in their order, and where other blocks come between them."""
    return [seal for seal, _ in itertools.groupby(layout)]
