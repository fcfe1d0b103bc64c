"""A scripted chat-completions server on loopback.

Each request takes the next step of the script. A step is a function of the exchange, so it can
answer well, badly, slowly or not at all. With no step left, only a validation is answered.
"""

import contextlib
import itertools
import json
import select
import socket
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_call_numbers = itertools.count(1)
# The call that passes `models validate`.
CONFIRM = "confirm", {"word": "ready"}


def terminal(command, **arguments):
    return "terminal", {"command": command, **arguments}


def editor(command, path, **arguments):
    return "file_editor", {"command": command, "path": str(path), **arguments}


def say(text):
    """A reply with no tool call, in small pieces."""
    return stream(*({"content": text[at : at + 7]} for at in range(0, len(text), 7)))


def call(*calls, text=None):
    """A reply with these `(name, arguments)` calls, each in two pieces."""
    deltas = [{"content": text}] if text else []
    for index, (name, arguments) in enumerate(calls):
        encoded = arguments if isinstance(arguments, str) else json.dumps(arguments)
        middle = len(encoded) // 2
        first = {
            "index": index,
            "id": f"call_{next(_call_numbers)}",
            "type": "function",
            "function": {"name": name, "arguments": encoded[:middle]},
        }
        second = {"index": index, "function": {"arguments": encoded[middle:]}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [second]}]
    return stream(*deltas, finish="tool_calls")


def stream(*deltas, finish="stop"):
    def step(exchange):
        for delta in deltas:
            exchange.delta(delta)
        exchange.end(finish)

    return step


def respond(status, body, headers=None):
    """Any HTTP response at all."""

    def step(exchange):
        exchange.begin(status, headers or {"Content-Type": "application/json"})
        exchange.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    return step


class Held:
    """A step that waits for `release()` before it goes on to `then`."""

    def __init__(self, then, first=None):
        self._then, self._first = then, first
        self._released = threading.Event()
        self.reached = threading.Event()
        self.abandoned = threading.Event()

    def release(self):
        self._released.set()

    def __call__(self, exchange):
        if self._first:
            exchange.delta({"content": self._first})
        self.reached.set()
        while not self._released.wait(0.01):
            if exchange.client_has_gone():
                self.abandoned.set()
                return
        self._then(exchange)


class Exchange(BaseHTTPRequestHandler):
    """One request, with `body`, `headers`, `path` and `received_at`, and the means to answer."""

    disable_nagle_algorithm = True
    _begun = False

    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.received_at = time.perf_counter()
        self.body = json.loads(self.raw)
        with contextlib.suppress(ConnectionError):
            self.server.model.next_step(self)(self)

    def begin(self, status=200, headers=None):
        if not self._begun:
            self._begun = True
            self.send_response(status)
            for name, value in (headers or {"Content-Type": "text/event-stream"}).items():
                self.send_header(name, value)
            self.end_headers()

    def write(self, data):
        self.begin()
        self.wfile.write(data)

    def event(self, value):
        self.write(f"data: {json.dumps(value)}\n\n".encode())

    def delta(self, delta):
        self.event({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    def end(self, reason="stop"):
        self.event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
        self.event({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
        self.write(b"data: [DONE]\n\n")

    def client_has_gone(self):
        try:
            readable = select.select([self.connection], [], [], 0)[0]
            return bool(readable) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def is_validation(self):
        tools = [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]
        return tools == ["confirm"]

    def log_message(self, *_):
        pass


class ScriptedModel:
    """Refuses what real services refuse, so that a malformed history fails the test."""

    exchange = Exchange

    def __init__(self):
        self.requests = []
        self.faults = []
        self._steps = deque()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self.exchange)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *steps):
        self._steps.extend(steps)

    def next_step(self, exchange):
        with self._lock:
            self.requests.append(exchange)
            if not self._steps and exchange.is_validation and not _fault_in(exchange):
                return call(CONFIRM)
            fault = _fault_in(exchange) or (None if self._steps else "the script has run out")
            if fault:
                self.faults.append(fault)
                return respond(400, {"error": {"message": fault}})
            return self._steps.popleft()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _fault_in(exchange):
    if exchange.path != "/v1/chat/completions":
        return f"no such operation: {exchange.path}"
    unanswered = []
    for message in exchange.messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a tool result answers no call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "a tool call has no result"
        for sent in message.get("tool_calls", []):
            unanswered.append(sent["id"])
            try:
                json.loads(sent["function"]["arguments"])
            except ValueError:
                return "a call's arguments are not JSON"
    if unanswered or exchange.messages[-1]["role"] == "assistant":
        return "the conversation does not end with something to answer"
    return None
