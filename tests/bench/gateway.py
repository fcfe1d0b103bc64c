"""The gateway, from a client on loopback. No time includes a browser's own work."""

import json
import queue
import selectors
import statistics
import threading
import time
from contextlib import closing

from bench.report import row, timed
from support.gateway import Gateway
from support.model import call, say, stream, terminal
from support.records import lengthen
from support.workbench import wait_until

EVENTS = 100_000
CLIENTS = 100
REPLIES = 200


def measure(workbench, model):
    def start():
        started.append(Gateway(workbench))
        assert started[-1].request("GET", "/").status == 200

    started, times = [], []
    for _ in range(30):
        times.append(timed(start))
        started[-1].stop()
    row("gateway ready, to its first page", times, "ms", 50)

    gateway = Gateway(workbench)
    long_session(workbench, model, gateway)
    fan_out(model, gateway, "quiet", has_stalled=False)
    fan_out(model, gateway, "stalled", has_stalled=True)


def long_session(workbench, model, gateway):
    model.script(call(terminal("seq 20")), say("The count is **20**."))
    gateway.command("prompt", "long", text="Count to twenty.")
    gateway.command("allow", "long")
    workbench.run("stop")
    lengthen(workbench.state / "sessions/long/session.sqlite3", EVENTS)
    (chain,) = workbench.json("audit", "verify", "--session-id", "long")["sessions"]
    assert chain["records"] >= EVENTS

    def page(**query):
        assert "The count is" in gateway.request("GET", "/ui/history", session="long", **query).text

    def open_page():
        assert gateway.request("GET", "/ui/start").status == 200
        page()

    def go_live():
        with closing(gateway.socket(session="long", cursor={"next": chain["records"]})) as socket:
            wait_until(lambda: json.loads(socket.recv())["standing"])

    cold, live = [], []
    for _ in range(5):
        workbench.run("stop")
        cold.append(timed(open_page))
        live.append(timed(go_live))
    row(f"session of {EVENTS:,} events opens", [timed(open_page) for _ in range(30)], "ms", 50)
    row("  an earlier page", [timed(lambda: page(before=EVENTS // 2)) for _ in range(30)], "ms")
    row("  opens when the service must start first", cold, "ms")
    row("  and is then verified whole and takes commands", live, "ms")
    workbench.run("stop")


def fan_out(model, gateway, session, has_stalled):
    """From the model's last byte, through the commit, to each client's socket."""
    gateway.json("GET", "/api/project")
    if has_stalled:
        # It never reads, and is sent more than its buffers hold.
        stalled = gateway.socket(session=session)
        for _ in range(8):
            model.script(stream({"content": "'" * 190_000}))
            gateway.command("prompt", session, text="&" * 500_000)
    end = gateway.json("GET", f"/api/sessions/{session}/transcript")["next"]
    sockets = [gateway.socket(session=session, cursor={"next": end}) for _ in range(CLIENTS)]
    selector = selectors.DefaultSelector()
    for socket in sockets:
        selector.register(socket.sock, selectors.EVENT_READ)

    delays = []
    for number in range(REPLIES):
        asked, answered = queue.Queue(), threading.Event()
        model.script(
            lambda exchange, asked=asked, done=answered: (asked.put(exchange), done.wait())
        )
        order = {"wait": False, "command": {"kind": "prompt", "text": "Next."}}
        gateway.request("POST", f"/api/sessions/{session}/commands", order)
        exchange, marker = asked.get(timeout=30), f"Reply {number} is here"
        exchange.delta({"content": marker})
        while ready := selector.select(0.01):
            for key, _ in ready:
                key.fileobj.recv(1 << 20)
        start = time.perf_counter()
        exchange.end()
        waiting = {socket.sock for socket in sockets}
        while waiting:
            for key, _ in selector.select():
                if f"</span><p>{marker}".encode() in key.fileobj.recv(1 << 20):
                    delays.append((time.perf_counter() - start) * 1000)
                    waiting.remove(key.fileobj)
        answered.set()
        model.requests.clear()
    name = (
        "  the same, beside a stalled client"
        if has_stalled
        else f"event to {CLIENTS} pages, 99th percentile"
    )
    row(name, [statistics.quantiles(delays, n=100)[98]], "ms", 10)
    row("    median", delays, "ms")
    for socket in sockets + ([stalled] if has_stalled else []):
        socket.shutdown()
