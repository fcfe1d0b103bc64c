"""A strict BigQuery on loopback, which runs the SQL on DuckDB and issues its own credentials.

Every request and every reply is checked against Google's definition of the API. The SQL is not
checked as strictly: DuckDB takes some that the service would refuse.
"""

import contextlib
import json
import threading
import traceback
from collections import defaultdict, deque, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support.bigquery.credentials import METADATA_PATH, Credentials
from support.bigquery.definition import check, definition, find_method, only, read_parameters
from support.bigquery.errors import GrantRefusal, Refusal, Violation, require
from support.bigquery.service import Service

Request = namedtuple("Request", "method path query body")

COMMON_PARAMETERS = ("alt", "prettyPrint", "fields")
PAGING = ("maxResults", "pageToken")
FORMATS = ("formatOptions.useInt64Timestamp", "formatOptions.timestampOutputFormat")
# With the parameters that each heeds.
METHODS = {
    "datasets.get": (Service._get_dataset, ("datasetView", "accessPolicyVersion")),
    "tables.list": (Service._list_tables, PAGING),
    "tables.get": (Service._get_table, ("view",)),
    "jobs.dryRun": (Service._dry_run, ()),
    "jobs.insert": (Service._insert_job, ()),
    "jobs.get": (Service._get_job, ("location",)),
    "jobs.cancel": (Service._cancel_job, ("location",)),
    "jobs.getQueryResults": (
        Service._get_results,
        ("location", "timeoutMs", "startIndex", *PAGING, *FORMATS),
    ),
}


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        status, reply = self.server.answer(self.command, self.path, self.headers, self._content())
        content = json.dumps(reply, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=UTF-8")
        self.send_header("Content-Length", str(len(content)))
        if self.path.startswith(METADATA_PATH):
            self.send_header("Metadata-Flavor", "Google")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _content(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    def log_message(self, *_):
        pass


class BigQuery(Service):
    """`project` has the data and `payer` runs the jobs. `Service` has the knobs.

    `requests` has all that arrived, and `calls` the method ids of those that were well formed.
    """

    def __init__(self, project="cdr-prod", dataset="omop", location="US", payer="my-workspace"):
        super().__init__(project, dataset, location)
        self.payer, self.url = payer, f"bigquery://{project}/{dataset}"
        self.requests, self.calls, self.violations = [], [], []
        self._faults = defaultdict(deque)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Exchange)
        self._server.answer = self._answer
        host = f"127.0.0.1:{self._server.server_port}"
        self.endpoint = f"http://{host}"
        self._credentials = Credentials(host, payer)
        self.secrets = self._credentials.secrets
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        with self._lock:
            self._warehouse.close()
        assert self.violations == [], "\n".join(self.violations)

    def environment(self, folder, kind="service-account"):
        """The variables that lead a client here, as a `service-account`, `user` or `metadata`."""
        where = {"BIGQUERY_EMULATOR_HOST": self.endpoint, "GOOGLE_PROJECT": self.payer}
        return where | self._credentials.environment(folder, kind)

    def expire_tokens(self):
        with self._lock:
            self._credentials.tokens.clear()

    def fail(self, method_id, status, reason, times=1, message=None, after_effect=False):
        """Refuses the next calls of one of `METHODS`, or of `token` for either source of tokens.

        With `after_effect` they take effect all the same, as when a reply is lost.
        """
        assert method_id in (*METHODS, "token"), method_id
        kind = GrantRefusal if method_id == "token" else Refusal
        message = message or f"The request failed: {reason}"
        faults = [(kind(status, reason, message), after_effect) for _ in range(times)]
        self._faults[method_id].extend(faults)

    def _answer(self, verb, target, headers, content):
        url = urlsplit(target)
        pairs = parse_qsl(url.query, keep_blank_values=True)
        request = Request(verb, url.path, dict(pairs), _body(headers, content))
        with self._lock:
            self.requests.append(request)
            try:
                return 200, self._route(request, pairs, headers)
            except Violation as violation:
                self.violations.append(f"{verb} {url.path}: {violation}")
                return violation.status, violation.body
            except Refusal as refusal:
                return refusal.status, refusal.body
            except Exception:
                self.violations.append(f"the mock failed: {traceback.format_exc()}")
                return 400, Violation("the mock failed").body

    def _route(self, request, pairs, headers):
        # Google's front end answers this with 411.
        has_length = "Content-Length" in headers or "Transfer-Encoding" in headers
        require(request.method != "POST" or has_length, "a POST needs a Content-Length")
        if request[:2] == ("POST", "/token"):
            require(isinstance(request.body, dict), "the body must be a form or JSON")
            return self._call("token", lambda: self._credentials.grant(request.body))
        if request[:2] == ("GET", METADATA_PATH):
            return self._call("token", lambda: self._credentials.from_metadata(headers))
        return self._serve(request, pairs, headers)

    def _serve(self, request, pairs, headers):
        method, in_path = find_method(request.method, request.path)
        # Google's Python client, and so no other, may send this with jobs.get, which lacks it.
        if "gl-python/" in headers.get("User-Agent", ""):
            pairs = [pair for pair in pairs if pair != ("projection", "full")]
        in_query, body = read_parameters(method, pairs), request.body
        if "request" in method:
            is_json = headers.get_content_type() == "application/json" and isinstance(body, dict)
            require(is_json, "the body must be a JSON object, sent as application/json")
            check(body, method["request"], "body", is_request=True)
        else:
            require(body is None, "this method takes no body")
        method_id = method["id"].removeprefix("bigquery.")
        if method_id == "jobs.insert" and body.get("configuration", {}).get("dryRun"):
            method_id = "jobs.dryRun"
        only([method_id], METHODS, "the API")
        serve, heeded = METHODS[method_id]
        only(in_query, (*COMMON_PARAMETERS, *heeded), "the query")
        only([in_query.get("alt", "json")], ["json"], "alt")

        def authorise():
            self._credentials.authorise(headers.get("Authorization"), method["scopes"])

        reply = self._call(method_id, lambda: serve(self, in_path | in_query, body), authorise)
        check(reply, method["response"], "reply")
        if "fields" not in in_query:
            return reply
        return _selected(reply, in_query["fields"].split(","), method["response"])

    def _call(self, method_id, effect, authorise=lambda: None):
        self.calls.append(method_id)
        authorise()
        if not self._faults[method_id]:
            return effect()
        refusal, after_effect = self._faults[method_id].popleft()
        if after_effect:
            try:
                effect()
            except Violation:
                raise
            except Refusal:
                pass
        raise refusal


def _body(headers, content):
    """A form or JSON as what it holds, and anything else as it came."""
    with contextlib.suppress(ValueError):
        if headers.get_content_type() == "application/x-www-form-urlencoded" and content:
            return dict(parse_qsl(content.decode()))
        return json.loads(content)
    return content or None


def _selected(reply, names, schema):
    known = definition()["schemas"][schema["$ref"]]["properties"]
    only(names, known, "fields, which may name only a reply's outermost ones")
    return {name: value for name, value in reply.items() if name in names}
