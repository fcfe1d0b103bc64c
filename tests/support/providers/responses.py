"""OpenAI's Responses API, for an account that stores nothing."""

from support.providers.base import Heard, require
from support.providers.openai import OpenAI
from support.providers.script import Call, Thought, pieces

OPTIONS = """instructions tools tool_choice parallel_tool_calls stream stream_options store include
    reasoning text temperature top_p max_output_tokens truncation metadata user safety_identifier
    service_tier prompt_cache_key prompt_cache_retention"""
ITEM_FIELDS = {
    "message": ("role content", "type id status phase"),
    "reasoning": ("type summary", "id encrypted_content content status"),
    "function_call": ("type call_id name arguments", "id status"),
    "function_call_output": ("type call_id output", "id status"),
}
ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}


class Responses(OpenAI):
    name, source, api, model = "responses", "openai", "responses", "gpt-mock"
    key_variable = "OPENAI_API_KEY"
    operation = "/responses"
    closing_events = 1

    def __init__(self, **options):
        super().__init__(**options)
        self._reasoning_before = {}

    def read(self, body):
        self.check_fields(body, "", "model input", OPTIONS)
        self.check_model(body["model"])
        self.check_fields(
            body.get("stream_options", {}), "stream_options.", "", "include_obfuscation"
        )
        self.check_length(body.get("prompt_cache_key", "none"), "prompt_cache_key", 64)
        for included in body.get("include", []):
            require(included == "reasoning.encrypted_content", f"Invalid value: '{included}'.")
        reasoning = body.get("reasoning", {})
        self.check_fields(reasoning, "reasoning.", "", "effort summary")
        heard = Heard(effort=reasoning.get("effort"))
        self.check_effort(heard.effort, "reasoning.effort")
        for index, tool in enumerate(body.get("tools", [])):
            where = f"tools[{index}]."
            self.check_fields(tool, where, "type name", "description parameters strict")
            self.check_function(tool, where)
            heard.tools.append(tool["name"])
        items = body["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        require(items, self.missing.format("input"))
        for index, item in enumerate(items):
            self._read_item(item, f"input[{index}].", body["model"], heard)
        self._check_links(items)
        heard.blocks = [body.get("tools"), body.get("instructions"), *items]
        heard.marks = range(len(heard.blocks))
        return heard

    def _read_item(self, item, where, model, heard):
        kind = item.get("type", "message")
        require(kind in ITEM_FIELDS, f"Invalid value: '{kind}'.", code="invalid_value")
        self.check_fields(item, where, *ITEM_FIELDS[kind])
        if "id" in item:
            prefix = ID_PREFIXES.get(kind, "fc")
            message = f"Invalid '{where}id'. Expected an ID that begins with '{prefix}'."
            require(item["id"].startswith(prefix), message, code="invalid_value")
        if "call_id" in item:
            self.check_length(item["call_id"], f"{where}call_id", 64)
        if kind == "message":
            text = self._read_message(item, where, heard)
            if item["role"] == "user":
                heard.said.append(text)
        elif kind == "reasoning":
            heard.seals.append(self._read_reasoning(item, where, model))
        elif kind == "function_call":
            self.check_name(item["name"], f"{where}name")
            require(isinstance(item["arguments"], str), f"Invalid type for '{where}arguments'.")
            heard.calls.append(item["name"])
        else:
            require(isinstance(item["output"], str | list), f"Invalid type for '{where}output'.")
            heard.results.append(item["output"])

    def _read_message(self, item, where, heard):
        role, content = item["role"], item["content"]
        require(role in ("user", "assistant", "system", "developer"), f"Invalid value: '{role}'.")
        if isinstance(content, str):
            return content
        expected = "output_text" if role == "assistant" else "input_text"
        for part in content:
            if role == "user" and part["type"] == "input_image":
                self.check_fields(part, f"{where}content.", "type image_url", "detail")
                heard.see(part["image_url"])
                continue
            message = f"Invalid value: '{part['type']}'. Supported values are: '{expected}'."
            require(part["type"] == expected, message, code="invalid_value")
            extra = "annotations logprobs" if role == "assistant" else ""
            self.check_fields(part, f"{where}content.", "type text", extra)
        return "".join(part.get("text", "") for part in content)

    def _read_reasoning(self, item, where, model):
        require(
            seal := item.get("encrypted_content"),
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is "
            "set to false. Try again with `store` set to true, or remove this item.",
            404,
        )
        require(not item.get("content"), f"Invalid '{where}content': array too long.")
        message = (
            f"The encrypted content {seal[:4]}...{seal[-4:]} could not be verified. "
            "Reason: Encrypted content could not be decrypted or parsed."
        )
        self.check_seal(seal, model, message, "invalid_encrypted_content")
        return seal

    def _check_links(self, items):
        seen, unanswered = set(), []
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind, identity = item.get("type", "message"), item.get("id")
            provided = f"Item '{identity}' of type '{kind}' was provided without its required"
            if identity:
                require(identity not in seen, f"Duplicate item found with id {identity}.")
                seen.add(identity)
            if needed := self._reasoning_before.get(identity):
                require(needed in seen, f"{provided} 'reasoning' item: '{needed}'.")
            if kind == "reasoning":
                is_followed = following.get("role") == "assistant" or following.get("type") in (
                    "reasoning",
                    "function_call",
                )
                require(is_followed, f"{provided} following item.")
            elif kind == "function_call":
                unanswered.append(item["call_id"])
            elif kind == "function_call_output":
                message = "No tool call found for function call output with call_id"
                require(item["call_id"] in unanswered, f"{message} {item['call_id']}.")
                unanswered.remove(item["call_id"])
        require(not unanswered, f"No tool output found for function call {', '.join(unanswered)}.")

    def fit(self, exchange):
        require(
            exchange.tokens <= self.window,
            "Your input exceeds the context window of this model. Please adjust your input and "
            "try again.",
            code="context_length_exceeded",
            cause="overflow",
        )

    def events(self, exchange, reply, name):
        for number, event in enumerate(self._events(exchange, reply, name)):
            yield {**event, "sequence_number": number}

    def _events(self, exchange, reply, name):
        response = self._response(name)
        yield {"type": "response.created", "response": response}
        yield {"type": "response.in_progress", "response": response}
        output, reasoning = [], None
        for index, part in enumerate(reply.parts):
            is_cut = reply.limited and part is reply.parts[-1]
            status = "incomplete" if is_cut else "completed"
            if isinstance(part, Thought):
                begun, inner, item = self._reasoning(part, exchange.body["model"])
                reasoning = item["id"]
            elif isinstance(part, Call):
                begun, inner, item = self._call(part, status)
            else:
                begun, inner, item = self._message(part, status, reply.calls)
            if item["type"] != "reasoning":
                self._reasoning_before[item["id"]] = reasoning
            yield {"type": "response.output_item.added", "output_index": index, "item": begun}
            for kind, fields in inner:
                place = {"item_id": item["id"], "output_index": index}
                yield {"type": f"response.{kind}", **place, **fields}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
            output.append(item)
        status = "incomplete" if reply.limited else "completed"
        counted = exchange.usage
        ending = {
            "status": status,
            "output": output,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.limited else None,
            "usage": {
                "input_tokens": counted.prompt,
                "input_tokens_details": {
                    "cached_tokens": counted.cached,
                    "cache_write_tokens": counted.newly_cached,
                },
                "output_tokens": counted.completion,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": counted.prompt + counted.completion,
            },
        }
        yield {"type": f"response.{status}", "response": response | ending}

    def _response(self, name):
        return {
            "id": self.new_id("resp_"),
            "object": "response",
            "created_at": 1768435200,
            "model": name,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
        }

    def _reasoning(self, thought, model):
        seal, at = self.seal(thought, model), {"summary_index": 0}
        # The encrypted content is whole only once the item is done.
        begun = {"id": self.new_id("rs_"), "type": "reasoning", "summary": []}
        begun["encrypted_content"] = seal[:9]
        if not thought.text:
            return begun, [], begun | {"encrypted_content": seal}
        part = {"type": "summary_text", "text": thought.text}
        inner = [
            ("reasoning_summary_part.added", {**at, "part": part | {"text": ""}}),
            *(("reasoning_summary_text.delta", {**at, "delta": p}) for p in pieces(thought.text)),
            ("reasoning_summary_text.done", {**at, "text": thought.text}),
            ("reasoning_summary_part.done", {**at, "part": part}),
        ]
        return begun, inner, begun | {"summary": [part], "encrypted_content": seal}

    def _call(self, call, status):
        begun = {
            "id": self.new_id("fc_"),
            "type": "function_call",
            "status": "in_progress",
            "call_id": call.id or self.new_id("call_"),
            "name": call.name,
            "arguments": "",
        }
        inner = [
            *(("function_call_arguments.delta", {"delta": p}) for p in pieces(call.arguments)),
            ("function_call_arguments.done", {"arguments": call.arguments}),
        ]
        return begun, inner, begun | {"status": status, "arguments": call.arguments}

    def _message(self, text, status, calls):
        at = {"content_index": 0}
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        begun = {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "phase": "commentary" if calls else "final_answer",
            "status": "in_progress",
            "content": [],
        }
        inner = [
            ("content_part.added", {**at, "part": part | {"text": ""}}),
            *(("output_text.delta", {**at, "delta": p, "logprobs": []}) for p in pieces(text)),
            ("output_text.done", {**at, "text": text, "logprobs": []}),
            ("content_part.done", {**at, "part": part}),
        ]
        return begun, inner, begun | {"status": status, "content": [part]}

    def error_events(self, message, code="server_error"):
        error = {"code": code, "message": message}
        failed = self._response(self.model) | {"status": "failed", "error": error}
        return [
            {"type": "error", **error, "param": None, "sequence_number": 998},
            {"type": "response.failed", "response": failed, "sequence_number": 999},
        ]
