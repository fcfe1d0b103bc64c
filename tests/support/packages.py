"""Small Python and R packages, and a package host of the test's own to serve them."""

import functools
import io
import shutil
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.research import put_on_path, require, research_bin
from support.study import write

# Clients bypass the proxy for 127.0.0.1, where an action's own servers listen.
ADDRESS = "127.0.0.2"


def install(language, *packages):
    return "install", {"language": language, "packages": list(packages)}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def tarred(folder, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def wheel_notes(name, version, needs=()):
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in needs)]
    notes = {
        "METADATA": "\n".join(["Metadata-Version: 2.1", *lines, ""]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    return {f"{name}-{version}.dist-info/{file}": text for file, text in notes.items()}


@functools.cache
def pip_wheel():
    """The researcher's own pip, as every index has one. It is packed compiled, to start fast."""
    [notes] = research_bin().parent.glob("lib/python*/site-packages/pip-*.dist-info")
    version = notes.stem.removeprefix("pip-")
    paths = (it for it in (notes.parent / "pip").rglob("*") if it.suffix != ".pyc" and it.is_file())
    files = {str(path.relative_to(notes.parent)): path.read_bytes() for path in paths}
    for path in notes.parent.glob("pip/**/__pycache__/*.pyc"):
        module = path.parents[1].relative_to(notes.parent) / path.name.partition(".")[0]
        if files.pop(f"{module}.py", None) is not None:
            files[f"{module}.pyc"] = path.read_bytes()
    return f"pip-{version}-py3-none-any.whl", zipped(files | wheel_notes("pip", version))


def r_source(name, code="answer <- function() 42", version="1.0", needs=()):
    fields = {"Package": name, "Version": version, "Imports": ", ".join(needs), "License": "MIT"}
    return {
        "DESCRIPTION": "".join(f"{key}: {value}\n" for key, value in fields.items() if value),
        "NAMESPACE": "export(answer)\n",
        "R/answer.R": f"{code}\n",
    }


def build_r_package(folder, name, r="R"):
    """Installs a package whose `answer()` is 42 into the library `folder / "library"`."""
    (folder / "library").mkdir()
    (folder / "source.tar.gz").write_bytes(tarred(name, r_source(name)))
    command = [r, "CMD", "INSTALL", "--no-test-load", "--library=library", "source.tar.gz"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "library" / name


def use_site_repository(study, url):
    """An R whose administrator has named this host in its site profile."""
    require("Rscript")
    launcher = f"""\
        #!/bin/sh
        export R_PROFILE=$(mktemp)
        echo 'options(repos = c(CRAN = "{url}/cran"))' > "$R_PROFILE"
        exec {shutil.which("Rscript")} "$@"
    """
    file = write(study, study.root / "site/Rscript", launcher)
    file.chmod(0o755)
    put_on_path(study, file.parent)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests[self.path] = self.headers
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class PackageHost(ThreadingHTTPServer):
    """An index for pip at `/simple`, and a repository for R at `/cran`."""

    def __init__(self):
        super().__init__((ADDRESS, 0), _Handler)
        self.files, self.requests, self.host = {}, {}, f"{ADDRESS}:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, file, content):
        page = f"/simple/{file.partition('-')[0]}/"
        self.files[page] = self.files.get(page, b"") + f'<a href="/{file}">{file}</a>'.encode()
        self.files[f"/{file}"] = content

    def add_wheel(self, name, code="answer = 42", version="1.0", needs=()):
        files = {f"{name}.py": code, f"{name}.csv": "42", **wheel_notes(name, version, needs)}
        self.add(f"{name}-{version}-py3-none-any.whl", zipped(files))

    def add_source(self, name, building, version="1.0"):
        """`building` runs as it is built, and sets `code` to the text of its module."""
        backend = f"""{building}
import zipfile
def build_wheel(folder, *_, **__):
    file = "{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(folder + "/" + file, "w") as wheel:
        for path, text in {{"{name}.py": code, **{wheel_notes(name, version)!r}}}.items():
            wheel.writestr(path, text)
    return file
"""
        settings = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
        files = {"pyproject.toml": settings, "own.py": backend}
        self.add(f"{name}-{version}.tar.gz", tarred(f"{name}-{version}", files))

    def add_r(self, name, *arguments, **options):
        files, listing = r_source(name, *arguments, **options), "/cran/src/contrib/PACKAGES"
        self.files[listing] = self.files.get(listing, b"") + f"{files['DESCRIPTION']}\n".encode()
        file = f"{name}_{options.get('version', '1.0')}.tar.gz"
        self.files[f"/cran/src/contrib/{file}"] = tarred(name, files)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
