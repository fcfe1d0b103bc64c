"""Opens one page in Chromium, inside the sandbox, and prints its text and a screenshot as JSON.

It speaks the DevTools protocol over two pipes, so no port is open. It decides nothing: whatever the
page asks for meets the sandbox and its proxy. It needs only Python's own library.
"""

from __future__ import annotations

import base64
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from typing import Any
from urllib.parse import unquote, urlsplit

LOAD_SECONDS = 30
APP_SECONDS = 60
# A page is taken for settled once nothing has been heard of it for this long.
QUIET_SECONDS = 0.5
SETTLE_SECONDS = 8
TEXT_CHARS = 12_000
READING = f"""(document.body?.innerText ?? document.documentElement?.textContent ?? "")
    .slice(0, {TEXT_CHARS + 1}).toWellFormed()"""
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # Chromium cannot build its own sandbox inside ours.
    "--no-sandbox",
    "--no-zygote",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    # Every frame is then in the one target whose requests are answered here.
    "--disable-site-isolation-trials",
    "--disable-features=IsolateOrigins,site-per-process,Translate,OptimizationHints",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-crash-reporter",
    "--disable-extensions",
    "--no-first-run",
    "--hide-scrollbars",
    "--window-size=1280,1000",
]


class Browser:
    def __init__(self, program: str, has_app: bool) -> None:
        self._proxy = urlsplit(os.environ.get("HTTP_PROXY", ""))
        flags = [*FLAGS, f"--user-data-dir={tempfile.mkdtemp(prefix='browser-')}"]
        flags.append(f"--proxy-server=http://{self._proxy.hostname}:{self._proxy.port}")
        # Without an app of its own, this computer's ports are for the proxy to refuse and report.
        flags += [] if has_app else ["--proxy-bypass-list=<-loopback>"]
        (theirs_in, self._out), (self._in, theirs_out) = os.pipe(), os.pipe()
        pipes = 'exec "$@" 3<&0 4>&1 0< /dev/null 1> /dev/null'
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            ["bash", "--norc", "-c", pipes, "bash", program, *flags, "about:blank"],
            stdin=theirs_in,
            stdout=theirs_out,
            stderr=self.log,
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self._heard, self._count = b"", 0
        self.session: str | None = None
        self.problems: list[str] = []
        self.has_loaded = False

    def ask(self, method: str, **params: Any) -> Any:
        number, deadline = self._send(method, **params), time.monotonic() + LOAD_SECONDS
        while (message := self.hear(deadline - time.monotonic())) is not None:
            if message.get("id") == number:
                return message.get("result", {})
        raise TimeoutError(f"the page did not answer in {LOAD_SECONDS} seconds")

    def hear(self, seconds: float) -> Any:
        while b"\0" not in self._heard:
            if seconds <= 0 or not select.select([self._in], [], [], seconds)[0]:
                return None
            if not (more := os.read(self._in, 1 << 20)):
                raise ConnectionError("Chromium ended")
            self._heard += more
        first, _, self._heard = self._heard.partition(b"\0")
        message = json.loads(first)
        self._take(message.get("method"), message.get("params"))
        return message

    def _take(self, method: str | None, params: Any) -> None:
        if method == "Fetch.requestPaused":
            self._send("Fetch.continueRequest", requestId=params["requestId"])
        elif method == "Fetch.authRequired":
            answer = {"response": "CancelAuth"}
            if params["authChallenge"].get("source") == "Proxy":
                login = {"username": "heartwood", "password": unquote(self._proxy.password or "")}
                answer = {"response": "ProvideCredentials", **login}
            request = params["requestId"]
            self._send("Fetch.continueWithAuth", requestId=request, authChallengeResponse=answer)
        elif method == "Page.javascriptDialogOpening":
            self._send("Page.handleJavaScriptDialog", accept=False)
        elif method == "Page.loadEventFired":
            self.has_loaded = True
        elif method == "Runtime.exceptionThrown":
            details = params["exceptionDetails"]
            self.problems.append(details.get("exception", {}).get("description", details["text"]))
        elif method == "Log.entryAdded" and params["entry"]["level"] == "error":
            self.problems.append(f"{params['entry']['text']} {params['entry'].get('url', '')}")

    def _send(self, method: str, **params: Any) -> int:
        self._count += 1
        message = {"id": self._count, "method": method, "params": params}
        message.update({"sessionId": self.session} if self.session else {})
        unsent = json.dumps(message).encode() + b"\0"
        while unsent:
            unsent = unsent[os.write(self._out, unsent) :]
        return self._count


def start_app(command: str, url: str) -> str | None:
    """Returns what went wrong, if nothing listens at `url` in time."""
    address, deadline = urlsplit(url), time.monotonic() + APP_SECONDS
    log = tempfile.TemporaryFile()  # noqa: SIM115
    app = subprocess.Popen(
        ["bash", "--norc", "-c", "--", command], stdin=subprocess.DEVNULL, stdout=log, stderr=log
    )
    # A command may put its server in the background, and exit.
    while time.monotonic() < deadline and app.poll() in (None, 0):
        try:
            socket.create_connection((address.hostname, address.port or 80), 1).close()
            return None
        except OSError:
            time.sleep(0.1)
    return f"Nothing came to listen at {url}. The command printed:\n{tail(log)}"


def tail(log: Any) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
    return str(log.read().decode(errors="replace"))


def read_page(browser: Browser, url: str) -> dict[str, Any]:
    target = browser.ask("Target.createTarget", url="about:blank")["targetId"]
    attached = browser.ask("Target.attachToTarget", targetId=target, flatten=True)
    browser.session = attached["sessionId"]
    for domain in ("Page", "Runtime", "Log"):
        browser.ask(f"{domain}.enable")
    browser.ask("Page.setDownloadBehavior", behavior="deny")
    browser.ask("Fetch.enable", handleAuthRequests=True)
    browser.has_loaded = False
    if failure := browser.ask("Page.navigate", url=url).get("errorText"):
        return {"text": f"The page could not be opened: {failure}", "is_open": False}
    deadline = time.monotonic() + LOAD_SECONDS
    while not browser.has_loaded and browser.hear(deadline - time.monotonic()) is not None:
        pass
    deadline = time.monotonic() + SETTLE_SECONDS
    while browser.hear(min(QUIET_SECONDS, deadline - time.monotonic())) is not None:
        pass

    def value(expression: str) -> str:
        found = browser.ask("Runtime.evaluate", expression=expression, returnByValue=True)
        return str(found.get("result", {}).get("value", ""))

    text = value(READING)
    lines = [f"Title: {value('document.title'):.200}", text[:TEXT_CHARS]]
    lines += ["[The page goes on.]"] if text[TEXT_CHARS:] else []
    lines += ["[The text of its frames is left out.]"] if value("frames.length") != "0" else []
    lines += [f"[Error in the page: {problem:.300}]" for problem in browser.problems[:10]]
    picture = browser.ask("Page.captureScreenshot").get("data")
    if picture:
        with open(os.path.join(os.environ["TMPDIR"], "screenshot.png"), "wb") as file:
            file.write(base64.b64decode(picture))
        lines.append("[A screenshot is in $TMPDIR/screenshot.png.]")
    return {"text": "\n".join(lines), "picture": picture, "is_open": True}


def visit(program: str, url: str, command: str | None) -> dict[str, Any]:
    if command and (failure := start_app(command, url)):
        return {"text": failure, "is_open": False}
    browser = Browser(program, bool(command))
    try:
        return read_page(browser, url)
    except (OSError, KeyError) as error:
        return {"text": f"The browser failed: {error}\n{tail(browser.log)}", "is_open": False}
    finally:
        browser.process.kill()


if __name__ == "__main__":
    found = visit(**json.load(sys.stdin))
    found["text"] = found["text"].encode(errors="replace").decode()
    json.dump(found, sys.stdout)
