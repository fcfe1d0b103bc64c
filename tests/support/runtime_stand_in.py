"""Stands in for llama-server and vLLM: their socket, their start, and their ways of dying.

It reads `plan.json` and adds to `starts.jsonl`, both in the folder that it is installed in.
Requests for the model go on to the scripted one. It runs with nothing but the standard library.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[0]).parent


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    for end in (source, target):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def answer(caller, plan):
    request = caller.recv(65536)
    if not request.startswith(b"GET"):
        print("a request, which a real runtime might quote:", request, flush=True)
        model = socket.create_connection(("127.0.0.1", plan["port"]))
        model.sendall(request)
        threading.Thread(target=copy, args=(caller, model)).start()
        return copy(model, caller)
    body = json.dumps({"chat_template_caps": {"supports_tools": plan["has_tools"]}})
    status = 503 if (FOLDER / "hold").exists() else 200
    with caller:
        head = f"HTTP/1.1 {status} -\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        return caller.sendall((head + body).encode())


def main():
    plan = json.loads((FOLDER / "plan.json").read_text())
    path = sys.argv[sys.argv.index("--uds" if "serve" in sys.argv else "--host") + 1]
    # As one of vLLM's workers, which a signal to the group would miss.
    worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
    inherited = Path("/proc/self/environ").read_text().split("\0")[:-1]
    start = {
        "pids": [os.getpid(), worker.pid],
        "keeper": os.getppid(),
        "command": sys.argv,
        "environment": dict(pair.split("=", 1) for pair in inherited),
        "socket": path,
        "folder_mode": Path(path).parent.stat().st_mode & 0o777,
    }
    with (FOLDER / "starts.jsonl").open("a") as starts:
        starts.write(json.dumps(start) + "\n")
    print("main: loading model", flush=True)
    if plan["last_words"] is not None:
        time.sleep(0.1)
        sys.exit(plan["last_words"])
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0], plan)).start()


if __name__ == "__main__":
    main()
