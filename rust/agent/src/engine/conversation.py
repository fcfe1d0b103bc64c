"""Runs OpenHands' agent for one session. It has no key, no network and no view of the project.

Each step starts from the history that Heartwood's journal holds, so nothing here outlives a step,
and no crash can repeat an action. The model is Heartwood, and so are the tools:

    step    -> request   what the agent would ask the model
    reply   -> calls     what it makes of the answer, which goes up for review

A failure of the model never arrives here, nor does a reply without calls: the next `step` does.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

# Whatever the SDK prints must not pass for an answer.
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

import yaml  # noqa: E402
from litellm.types.utils import ModelResponse  # noqa: E402
from openhands.sdk import LLM, Agent, AgentContext, Message, TextContent  # noqa: E402
from openhands.sdk.conversation.impl import local_conversation  # noqa: E402
from openhands.sdk.event import ActionEvent, MessageEvent, ObservationEvent  # noqa: E402
from openhands.sdk.llm import LLMResponse, MessageToolCall  # noqa: E402
from openhands.sdk.skills import Skill  # noqa: E402
from openhands.sdk.tool.client_tool import ClientToolObservation, ClientToolSpec  # noqa: E402

Json = dict[str, Any]

# Neither has a switch. The first would run the hooks that it finds.
local_conversation.load_available_plugins = lambda **_: {}
local_conversation.register_file_agents = lambda *_: []


class Superseded(BaseException):
    """The next step came in place of a reply. The SDK would take an `Exception` for a fault."""


class Relay(LLM):  # type: ignore[misc]
    def generate(self, messages: list[Message], tools: list[Any], **_: Any) -> LLMResponse:
        system, *history = messages
        offered = [tool.to_openai_tool(add_security_risk_prediction=True) for tool in tools]
        reply = answer(
            version=version("openhands-sdk"),
            system=text_of(system),
            messages=[written(message) for message in history],
            tools=[tool["function"] for tool in offered],
        )
        if "tools" in reply:
            raise Superseded(reply)
        metrics, raw = self.metrics.get_snapshot(), ModelResponse(id="reply")
        return LLMResponse(message=read(reply["reply"]), metrics=metrics, raw_response=raw)


def answer(**fields: Any) -> Json:
    """Returns the next order. Each order has one answer."""
    print(json.dumps(fields), file=ANSWERS, flush=True)
    return next_order()


def next_order() -> Json:
    order: Json = json.loads(sys.stdin.buffer.readline() or os._exit(0))
    return order


def text_of(message: Message) -> str:
    return "\n\n".join(part.text for part in message.content)


def read(message: Json) -> Message:
    calls = [MessageToolCall(**call, origin="completion") for call in message["calls"]]
    content = [TextContent(text=message["text"])] if message["text"] else []
    return Message(role=message["role"], content=content, tool_calls=calls or None)


def written(message: Message) -> Json:
    calls = [written_call(call) for call in message.tool_calls or []]
    return {"role": message.role, "text": text_of(message), "calls": calls}


def written_call(call: MessageToolCall) -> Json:
    return {"id": call.id, "name": call.name, "arguments": call.arguments}


def events(history: list[Json]) -> Iterator[Any]:
    """Each call is followed by its result, in order."""
    unanswered: list[Any] = []
    for number, each in enumerate(history):
        if each["role"] == "tool":
            action = unanswered.pop(0)
            yield ObservationEvent(
                observation=ClientToolObservation.from_text(text=each["text"]),
                action_id=action.id,
                tool_name=action.tool_name,
                tool_call_id=action.tool_call_id,
            )
        elif not (message := read(each)).tool_calls:
            yield MessageEvent(
                source="user" if message.role == "user" else "agent", llm_message=message
            )
        else:
            for at, call in enumerate(message.tool_calls):
                action = ActionEvent(
                    thought=[] if at else message.content,
                    tool_name=call.name,
                    tool_call_id=call.id,
                    tool_call=call,
                    llm_response_id=str(number),
                )
                unanswered.append(action)
                yield action


def skill(name: str, description: str) -> Any:
    """It gets no instructions, in which it would run inline shell. Heartwood answers the call."""
    file = Path(os.environ["TMPDIR"], name, "SKILL.md")
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"---\n{yaml.safe_dump({'name': name, 'description': description})}---\n")
    return Skill.load(file)


def step(order: Json) -> list[Json]:
    """Returns the calls that the agent made. Its tools do nothing else with them."""
    context = AgentContext(
        skills=[skill(*each) for each in order["skills"]],
        system_message_suffix=order["instructions"],
        current_datetime=None,
    )
    agent = Agent(llm=Relay(model="heartwood"), agent_context=context, include_default_tools=[])
    conversation = local_conversation.LocalConversation(
        agent,
        workspace=os.environ["TMPDIR"],
        client_tools=[
            ClientToolSpec(**tool) for tool in order["tools"] if tool["name"] != "invoke_skill"
        ],
        visualizer=None,
    )
    made: list[Any] = []
    try:
        conversation._ensure_agent_ready()
        with conversation.state as state:
            for event in events(order["history"]):
                state.append_event(event)
            conversation.agent.step(conversation, on_event=made.append)
    finally:
        conversation.close()
        atexit.unregister(conversation.close)
    return [written_call(event.tool_call) for event in made if isinstance(event, ActionEvent)]


if __name__ == "__main__":
    order = next_order()
    while True:
        try:
            order = answer(calls=step(order))
        except Superseded as superseded:
            [order] = superseded.args
