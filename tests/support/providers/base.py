"""What the providers share: the server, the window, the prompt cache and sealed reasoning."""

import hashlib
import itertools
import json
import re
import secrets
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from support.model import CONFIRM, Exchange, ScriptedModel, respond
from support.providers.script import Reply
from support.workbench import CANARY_KEY

NAME = re.compile(r"[a-zA-Z0-9_-]+")


class Refusal(Exception):
    """With a `cause` that a correct client can meet, it does not count as the client's fault."""

    def __init__(self, message, status=400, code=None, cause=None, param=None):
        self.message, self.status, self.code, self.cause = message, status, code, cause
        self.param = param


def require(condition, message, status=400, code=None, cause=None, param=None):
    if not condition:
        raise Refusal(message, status, code, cause, param)


@dataclass
class Heard:
    """A request, in terms that are the same for each API."""

    tools: list = field(default_factory=list)
    said: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    seals: list = field(default_factory=list)
    effort: str | None = None
    # PNG in base64.
    pictures: list = field(default_factory=list)
    # The prompt in the order in which it is cached, and the blocks that end a cached prefix.
    blocks: list = field(default_factory=list)
    marks: list = field(default_factory=list)

    def see(self, address):
        kind, _, digits = address.partition(";base64,")
        require(kind == "data:image/png", "Invalid image: unsupported MIME type.")
        require(re.fullmatch("[A-Za-z0-9+/]+={0,2}", digits), "Invalid image: not base64.")
        self.pictures.append(digits)


@dataclass
class Usage:
    prompt: int
    cached: int
    newly_cached: int
    completion: int


class ProviderExchange(Exchange):
    """Adds `heard`, and `usage` and `response_bytes` once it is answered."""

    heard = usage = None
    response_bytes = 0
    # The tokens that were cut from the prompt in silence.
    dropped = 0

    @property
    def provider(self):
        return self.server.model

    @property
    def tokens(self):
        return len(self.raw) // 4 - self.dropped

    def do_GET(self):
        self.received_at = time.perf_counter()
        self.provider.listing(self)(self)

    def do_CONNECT(self):
        self.provider.faults.append(f"a request was meant for {self.path}")
        self.begin(403)

    def send(self, events):
        for event in events:
            data = event if isinstance(event, str) else json.dumps(event)
            name = f"event: {event['type']}\n" if self.provider.names_events else ""
            frame = f"{name}data: {data}\n\n".encode()
            self.response_bytes += len(frame)
            self.write(frame)


class Provider(ScriptedModel):
    """A token is four bytes. A refused request takes no step of the script."""

    exchange = ProviderExchange
    root = "/v1"
    names_events = True

    def __init__(self, *, window=1_000_000):
        super().__init__()
        self.origin = self.url.removesuffix("/v1")
        self.url = self.origin + self.root
        self.key = f"{CANARY_KEY}-{self.name}"
        self.window = window
        self.models = [self.model, f"{self.model}-mini"]
        self.listings = []
        self.refusals = []
        self.seals = {}
        self._expired = set()
        self._cache = set()
        self._numbers = itertools.count(1)

    def next_step(self, exchange):
        with self._lock:
            self.requests.append(exchange)
            try:
                self.authenticate(exchange.headers)
                require(exchange.path == self.root + self.operation, "Invalid URL", 404)
                content_type = exchange.headers.get_content_type()
                require(content_type == "application/json", "Unsupported content type")
                exchange.heard = self.read(exchange.body)
                require(exchange.body.get("stream") is True, "This mock only streams")
                self.fit(exchange)
                if not self._steps and exchange.is_validation:
                    return Reply(CONFIRM)
                require(self._steps, "the script has run out")
            except Refusal as refusal:
                return self._refuse(refusal)
            except (AttributeError, KeyError, TypeError) as error:
                return self._refuse(Refusal(f"A value is missing or of the wrong type: {error!r}"))
            return self._steps.popleft()

    def listing(self, exchange):
        self.listings.append(exchange)
        target = urlsplit(exchange.path)
        try:
            self.authenticate(exchange.headers)
            require(target.path == f"{self.root}/models", "Invalid URL", 404)
            return respond(200, self.page(dict(parse_qsl(target.query))))
        except Refusal as refusal:
            return self._refuse(refusal)

    def _refuse(self, refusal):
        if refusal.cause:
            self.refusals.append(refusal.cause)
        else:
            self.faults.append(refusal.message)
        body = self.error(refusal.status, refusal.message, refusal.code)
        if refusal.param:
            body["error"]["param"] = refusal.param
        return respond(refusal.status, body)

    def answer(self, exchange, reply):
        """The events of a whole reply."""
        exchange.usage = self._count(exchange, reply)
        name = reply.answered_by or f"{exchange.body['model']}-2026-01-15"
        return list(self.events(exchange, reply, name))

    def _count(self, exchange, reply):
        digest, size, cached, marked = hashlib.sha256(), 0, 0, 0
        for index, block in enumerate(exchange.heard.blocks):
            encoded = json.dumps(block, sort_keys=True, separators=(",", ":")).encode()
            digest.update(encoded)
            size = min(size + len(encoded) // 4, exchange.tokens)
            if digest.digest() in self._cache:
                cached = size
            if index in exchange.heard.marks:
                self._cache.add(digest.digest())
                marked = size
        completion = len(repr(reply.parts)) // 4 + 1
        return Usage(exchange.tokens, cached, max(marked - cached, 0), completion)

    def new_id(self, prefix):
        return f"{prefix}{next(self._numbers):06}{secrets.token_hex(6)}"

    def seal(self, thought, model):
        seal = thought.seal or f"Eq+{secrets.token_hex(24)}/w=="
        self.seals[seal] = (model, thought.text)
        return seal

    def expire_reasoning(self):
        """All reasoning so far is refused from now on, as when a gateway changes its account."""
        self._expired.update(self.seals)

    def check_seal(self, seal, model, message, code=None):
        require(seal not in self._expired, message, code=code, cause="stale")
        require(self.seals.get(seal, [None])[0] == model, message, code=code)

    def check_fields(self, value, where, required, optional=""):
        for name in required.split():
            require(value.get(name) is not None, self.missing.format(where + name))
        for name in value:
            require(name in f"{required} {optional}".split(), self.unknown.format(where + name))
