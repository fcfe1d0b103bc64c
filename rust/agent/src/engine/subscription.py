"""Has OpenHands sign in with ChatGPT, refresh the credential and carry requests. It has no tools.

It runs in OpenHands' folder of credentials, and is given the addresses of the issuer and of the
model. A failure leaves it as a status, since a provider's words can hold a token or a prompt.
"""

from __future__ import annotations

import asyncio
import fcntl
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# Whatever the SDK prints must not pass for an answer.
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

import httpx  # noqa: E402
from openhands.sdk import ImageContent, Message, TextContent  # noqa: E402
from openhands.sdk.llm import MessageToolCall  # noqa: E402
from openhands.sdk.llm import llm as sdk  # noqa: E402
from openhands.sdk.llm.auth import CredentialStore, openai  # noqa: E402
from openhands.sdk.llm.exceptions import LLMContextWindowExceedError  # noqa: E402

Json = dict[str, Any]
# After a code has lapsed, for which the worker stays to say so.
GRACE_SECONDS = 120
SIGN_OF_LIFE = {"type": "response.in_progress"}
READ_EVENTS = sdk.response_events

openai.ISSUER, openai.CODEX_API_ENDPOINT = sys.argv[1:]
openai.JWKS_URL = f"{openai.ISSUER}/.well-known/jwks.json"
AUTH = openai.OpenAISubscriptionAuth(CredentialStore(Path.cwd()))


def answer(kind: str, value: Any) -> None:
    print(json.dumps({kind: value}), file=ANSWERS, flush=True)


@contextmanager
def own_turn() -> Iterator[None]:
    """A refresh token works once, and every session of the user's shares it."""
    with open(".heartwood.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def sign_in(code: Any) -> Any:
    if code is None:
        signal.alarm(openai.DEVICE_CODE_TIMEOUT_SECONDS + GRACE_SECONDS)
        code = asyncio.run(AUTH.start_device_login())
    elif signal.getitimer(signal.ITIMER_REAL)[0] < GRACE_SECONDS:
        return answer("failed", 410)
    else:
        time.sleep(min(code.interval, 30))
        if credentials := asyncio.run(AUTH.poll_device_login(code, persist=False)):
            with own_turn():
                AUTH.save_credentials(credentials)
            return answer("signed-in", None)
    answer("waiting", {"url": code.verification_url, "code": code.user_code})
    return code


class Incomplete(BaseException):
    """The reply was cut short or filtered. The SDK would call that the service's fault."""


def pass_on(event: Any) -> Any:
    """The SDK reports only text, and a reply can be minutes of reasoning or of a tool's call."""
    kind = getattr(event, "type", None)
    is_telling = kind in ("response.output_item.done", "response.incomplete")
    answer("event", event.model_dump(mode="json", warnings=False) if is_telling else SIGN_OF_LIFE)
    if kind == "response.incomplete":
        raise Incomplete
    return event


def respond(body: Json) -> None:
    answer("event", SIGN_OF_LIFE)
    with own_turn():
        credentials = AUTH.refresh_if_needed_sync()
    if credentials is None:
        return answer("failed", 401)

    def show(chunk: Any) -> None:
        delta = chunk.choices[0].delta.content
        answer("event", {"type": "response.output_text.delta", "delta": delta})

    # Heartwood does the retrying, so that each attempt is on its record.
    llm = AUTH.create_llm(body["model"], credentials, num_retries=0, timeout=None)
    tools = [
        SimpleNamespace(to_responses_tool=lambda tool=tool, **_: tool)
        for tool in body.get("tools", [])
    ]
    reply = llm.responses(list(messages(body)), tools, on_token=show, max_retries=0)
    response = reply.raw_response.model_dump(mode="json", warnings=False)
    answer("event", {"type": "response.completed", "response": response})


def messages(body: Json) -> Iterator[Message]:
    yield Message(role="system", content=parts(body["instructions"]))
    for item in body["input"]:
        if item.get("type") == "function_call":
            fields = {"id": item["call_id"], "name": item["name"], "arguments": item["arguments"]}
            yield Message(
                role="assistant", tool_calls=[MessageToolCall(**fields, origin="responses")]
            )
        elif item.get("type") == "function_call_output":
            yield Message(role="tool", tool_call_id=item["call_id"], content=parts(item["output"]))
        elif "role" in item:
            yield Message(role=item["role"], content=parts(item["content"]))


def parts(content: str | list[Json]) -> list[Any]:
    if isinstance(content, str):
        return [TextContent(text=content)]
    return [
        ImageContent(image_urls=[part["image_url"]])
        if "image_url" in part
        else TextContent(text=part.get("text", ""))
        for part in content
    ]


def status_of(error: BaseException | None) -> int:
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    if any(isinstance(each, httpx.TransportError) for each in chain):
        return 0
    if isinstance(chain[0], LLMContextWindowExceedError):
        return 413
    if "usage_limit" in str(chain[0]):
        return 402
    # The SDK's own requests give their status only in words.
    if isinstance(chain[0], RuntimeError) and (found := re.search(r" (\d{3})$", str(chain[0]))):
        return 401 if str(chain[0]).startswith("Token refresh failed: 400") else int(found[1])
    statuses = (getattr(each, "status_code", None) for each in chain)
    return next((status for status in statuses if status in range(300, 600)), None) or 500


if __name__ == "__main__":
    os.umask(0o077)
    sdk.response_events = lambda stream: READ_EVENTS(map(pass_on, stream))
    code = None
    for order in map(json.loads, sys.stdin):
        try:
            if order["do"] == "sign-in":
                code = sign_in(code)
            else:
                respond(json.loads(order["body"]))
        except Incomplete:
            pass
        except Exception as error:
            answer("failed", status_of(error))
