"""Steps for a provider's script, which each provider puts into its own API's terms."""

import json
from dataclasses import dataclass

from support.model import respond


@dataclass
class Thought:
    """Reasoning. With no `text`, only its seal is sent: a signature, or the encrypted content."""

    text: str = ""
    seal: str | None = None
    redacted: bool = False


@dataclass
class Call:
    name: str
    arguments: str
    id: str | None = None

    @classmethod
    def of(cls, call, id=None):
        name, arguments = call
        return cls(name, arguments if isinstance(arguments, str) else json.dumps(arguments), id)


class Reply:
    """Texts, thoughts and `(name, arguments)` calls, in order. `limited` hits the output limit."""

    def __init__(self, *parts, limited=False, answered_by=None):
        self.parts = [Call.of(part) if isinstance(part, tuple) else part for part in parts]
        self.limited = limited
        self.answered_by = answered_by

    @property
    def calls(self):
        return [part for part in self.parts if isinstance(part, Call)]

    def __call__(self, exchange):
        exchange.send(exchange.provider.answer(exchange, self))

    def interrupted(self, then=None, *, events=None):
        """Sends only the first `events`, or all but the closing ones, and goes on to `then`."""

        def step(exchange):
            whole = exchange.provider.answer(exchange, self)
            unclosed = whole[: -exchange.provider.closing_events]
            exchange.send(unclosed[:events])
            exchange.unsent = whole[len(unclosed[:events]) :]
            if then:
                then(exchange)

        return step


def the_rest(exchange):
    """Ends an interrupted reply after all."""
    exchange.send(exchange.unsent)


def failure(status, message="Something went wrong.", *, code=None, retry_after=None):
    def step(exchange):
        headers = {"Content-Type": "application/json"}
        if retry_after is not None:
            headers["Retry-After"] = str(retry_after)
        respond(status, exchange.provider.error(status, message, code), headers)(exchange)

    return step


def failure_in_stream(message="Something went wrong."):
    return lambda exchange: exchange.send(exchange.provider.error_events(message))


def pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]
