"""A query job: what it was asked, what became of it, and how the API tells that."""

import re
import time
import uuid

from support.bigquery.definition import only
from support.bigquery.errors import Refusal, require

MEBIBYTE = 2**20
SERVED = ("query", "dryRun", "labels", "jobTimeoutMs", "jobType")
SERVED_OF_QUERY = (
    *("query", "useLegacySql", "defaultDataset", "maximumBytesBilled"),
    *("useQueryCache", "priority", "parameterMode", "queryParameters"),
)


def check_request(body, payer):
    """The rules that the API's definition gives only in words."""
    configuration, reference = body.get("configuration", {}), body.get("jobReference", {})
    query = configuration.get("query", {})
    require("query" in query, "configuration.query.query is missing")
    only(configuration, SERVED, "configuration")
    only(query, SERVED_OF_QUERY, "configuration.query")
    require(query.get("useLegacySql") is False, "useLegacySql must be false")
    require(query.get("priority", "BATCH") in ("BATCH", "INTERACTIVE"), "unknown priority")
    has_dataset = "defaultDataset" not in query or "datasetId" in query["defaultDataset"]
    require(has_dataset, "defaultDataset.datasetId is missing")
    require(reference.get("projectId", payer) == payer, "the job's project is not the path's")
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,1024}", reference.get("jobId", "x")), "invalid jobId")
    for key, value in configuration.get("labels", {}).items():
        is_valid = re.fullmatch(r"[^\W\d_][\w-]{0,62}", key) and re.fullmatch(r"[\w-]{0,63}", value)
        require(is_valid and (key + value).lower() == key + value, f"invalid label {key}")


class Job:
    """`billed` is in bytes. `cancelled` says that a cancel was asked for, even if too late."""

    def __init__(self, body, payer, unfinished_polls):
        reference = body.get("jobReference", {})
        self.id = reference.get("jobId") or f"job_{uuid.uuid4().hex}"
        self.payer, self.location = payer, reference.get("location", "US")
        self.configuration = body["configuration"]
        self.query = self.configuration["query"]
        self.sql, self.labels = self.query["query"], self.configuration.get("labels", {})
        self.maximum_bytes_billed = _number(self.query.get("maximumBytesBilled"))
        self.timeout_ms = _number(self.configuration.get("jobTimeoutMs"))
        self.billed = self.processed = 0
        self.cancelled = False
        self.plan = self.error = self.ended = None
        self.rows, self.statistics = [], {}
        self.created = time.time()
        self._unfinished_polls = dict.fromkeys(("job", "results"), unfinished_polls)

    @property
    def is_due(self):
        return min(self._unfinished_polls.values()) <= 0

    @property
    def is_late(self):
        return bool(self.timeout_ms) and time.time() > self.created + self.timeout_ms / 1000

    @property
    def charge(self):
        """Whole mebibytes, and at least ten for each table."""
        least = 10 * max(len(self.plan.tables), 1) if self.processed else 0
        return max(-(-self.processed // MEBIBYTE), least) * MEBIBYTE

    def count_poll(self, kind):
        self._unfinished_polls[kind] -= 1

    def require_affordable(self):
        if self.maximum_bytes_billed is not None and self.charge > self.maximum_bytes_billed:
            message = (
                f"Query exceeded limit for bytes billed: {self.maximum_bytes_billed}. "
                f"{self.charge} or higher required."
            )
            raise Refusal(400, "bytesBilledLimitExceeded", message)

    def end(self, error=None):
        self.error, self.ended = error, time.time()

    def stop(self, why):
        if not self.ended:
            self.end(Refusal(400, "stopped", f"Job execution was cancelled: {why}"))

    @property
    def reference(self):
        return {"projectId": self.payer, "jobId": self.id, "location": self.location}

    def resource(self, *, as_running=False):
        status = {"state": "RUNNING"}
        statistics = dict.fromkeys(("creationTime", "startTime"), milliseconds(self.created))
        if self.ended and not as_running:
            status["state"] = "DONE"
            statistics["endTime"] = milliseconds(self.ended)
            if self.error:
                status |= {"errorResult": self.error.detail, "errors": [self.error.detail]}
            else:
                statistics["totalBytesProcessed"] = str(self.processed)
                statistics["query"] = self.statistics | {"totalBytesBilled": str(self.billed)}
        return {
            "kind": "bigquery#job",
            "id": f"{self.payer}:{self.location}.{self.id}",
            "jobReference": self.reference,
            "configuration": self.configuration | {"jobType": "QUERY"},
            "status": status,
            "statistics": statistics,
        }


def milliseconds(seconds):
    return str(int(seconds * 1000))


def _number(text):
    return None if text is None else int(text)
