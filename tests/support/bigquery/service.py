"""The methods of the API. Each takes the parameters of its path and its query, and its body."""

import base64
import threading
import time

from support.bigquery import values
from support.bigquery.errors import Refusal, Violation, not_found, require
from support.bigquery.jobs import Job, check_request, milliseconds
from support.bigquery.warehouse import Warehouse

LONGEST_POLL_MS = 200


class Service:
    def __init__(self, project, dataset, location):
        self.project, self.dataset, self.location = project, dataset, location
        # For datasets that are not in `location`.
        self.locations = {}
        self.jobs = {}
        self.page_rows = 10_000
        self.tables_per_page = 50
        self.unfinished_polls = 0
        self.bytes_processed = None
        self.accuracy = "PRECISE"
        self.account = {}
        self._held = False
        self._created = milliseconds(time.time())
        self._warehouse = Warehouse(project, dataset)
        self._lock = threading.Condition()

    @property
    def held(self):
        """While it is true, jobs keep running."""
        return self._held

    @held.setter
    def held(self, held):
        with self._lock:
            self._held = held
            for job in self.jobs.values():
                self._advance(job)
            self._lock.notify_all()

    @property
    def billed(self):
        with self._lock:
            return sum(job.billed for job in self.jobs.values())

    def sql(self, text):
        """Runs DuckDB's SQL, in which a schema is a dataset, and gives the rows."""
        with self._lock:
            return self._warehouse.sql(text)

    def load_eunomia(self):
        with self._lock:
            self._warehouse.load_eunomia(self.dataset)

    def _get_dataset(self, given, _):
        project, dataset = given["projectId"], given["datasetId"]
        self._warehouse.tables(project, dataset)
        return {
            "kind": "bigquery#dataset",
            "id": f"{project}:{dataset}",
            "datasetReference": {"projectId": project, "datasetId": dataset},
            "location": self._location_of(dataset),
            "creationTime": self._created,
        }

    def _list_tables(self, given, _):
        dataset = given["datasetId"]
        tables = list(self._warehouse.tables(given["projectId"], dataset).items())
        page, token = _page(tables, given, self.tables_per_page, dataset)
        listed = [self._listed(dataset, *table) for table in page]
        reply = {"kind": "bigquery#tableList", "totalItems": len(tables)}
        return reply | _present(tables=listed, nextPageToken=token)

    def _get_table(self, given, _):
        dataset, name = given["datasetId"], given["tableId"]
        table = self._warehouse.table(given["projectId"], dataset, name)
        reply = self._listed(dataset, name, table) | _present(description=table.description)
        reply["schema"] = {"fields": self._warehouse.fields(dataset, name)}
        reply["location"] = self._location_of(dataset)
        if given.get("view") != "BASIC":
            is_stored = table.kind == "TABLE"
            reply["numRows"] = str(self._warehouse.row_count(dataset, name) if is_stored else 0)
            reply["numBytes"] = str(self._warehouse.size(dataset, name) if is_stored else 0)
            reply["lastModifiedTime"] = self._created
        return reply

    def _dry_run(self, given, body):
        check_request(body, given["projectId"])
        job = Job(body, given["projectId"], 0)
        self._plan(job)
        job.end()
        reply = job.resource()
        # A dry run makes no job.
        del reply["id"], reply["jobReference"]["jobId"]
        reply["statistics"]["query"] |= {"totalBytesProcessedAccuracy": self.accuracy}
        merged = reply["statistics"]["query"] | self.account
        reply["statistics"]["query"] = {key: it for key, it in merged.items() if it is not None}
        return reply

    def _insert_job(self, given, body):
        check_request(body, given["projectId"])
        job = Job(body, given["projectId"], self.unfinished_polls)
        if job.id in self.jobs:
            name = f"{job.payer}:{job.location}.{job.id}"
            raise Refusal(409, "duplicate", f"Already Exists: Job {name}")
        try:
            self._plan(job)
            job.require_affordable()
        except Violation:
            raise
        except Refusal as error:
            job.end(error)
        self.jobs[job.id] = job
        as_running = not job.ended
        self._advance(job)
        return job.resource(as_running=as_running)

    def _get_job(self, given, _):
        job = self._job(given)
        job.count_poll("job")
        return job.resource()

    def _cancel_job(self, given, _):
        job = self._job(given)
        # The reply does not wait for the job to stop.
        reply = {"kind": "bigquery#jobCancelResponse", "job": job.resource()}
        job.cancelled = True
        job.stop("User requested cancellation")
        self._lock.notify_all()
        return reply

    def _get_results(self, given, _):
        job = self._job(given)
        if self.held and not job.ended:
            self._lock.wait(min(given.get("timeoutMs", LONGEST_POLL_MS), LONGEST_POLL_MS) / 1000)
        job.count_poll("results")
        if job.error:
            raise Refusal(job.error.status, **job.error.detail)
        reply = {"kind": "bigquery#getQueryResultsResponse", "jobReference": job.reference}
        reply["jobComplete"] = bool(job.ended)
        if not job.ended:
            return reply
        reply |= {"totalBytesProcessed": str(job.processed), "cacheHit": False}
        if (fields := job.plan.fields) is None:
            return reply
        usual = "INT64" if given.get("formatOptions.useInt64Timestamp") else "FLOAT64"
        timestamps = given.get("formatOptions.timestampOutputFormat", usual)
        page, token = _page(job.rows, given, self.page_rows, job.id)
        rows = [values.row(row, fields, timestamps) for row in page]
        reply |= {"schema": {"fields": fields}, "totalRows": str(len(job.rows))}
        return reply | _present(rows=rows, pageToken=token)

    def _location_of(self, dataset):
        return self.locations.get(dataset, self.location)

    def _reference(self, dataset, name, key="tableId"):
        return {"projectId": self.project, "datasetId": dataset, key: name}

    def _listed(self, dataset, name, table):
        return {
            "kind": "bigquery#table",
            "id": f"{self.project}:{dataset}.{name}",
            "tableReference": self._reference(dataset, name),
            "type": table.kind,
            "creationTime": self._created,
        }

    def _job(self, given):
        job = self.jobs.get(given["jobId"])
        asked = given["projectId"], given.get("location", "US").lower()
        if not job or (job.payer, job.location.lower()) != asked:
            raise not_found(f"Job {given['projectId']}:{given['jobId']}")
        self._advance(job)
        return job

    def _plan(self, job):
        plan = job.plan = self._warehouse.plan(job.query, job.payer)
        for dataset, _ in [*plan.tables, *plan.views, *plan.routines]:
            if self._location_of(dataset).lower() != job.location.lower():
                name = f"{self.project}:{dataset}"
                raise not_found(f"Dataset {name} was not found in location {job.location}")
        job.processed = self.bytes_processed
        if job.processed is None:
            sizes = (self._warehouse.size(*table, read) for table, read in plan.tables.items())
            job.processed = sum(sizes)
        job.statistics = {"totalBytesProcessed": str(job.processed), "cacheHit": False}
        job.statistics |= _present(
            statementType=plan.statement_type,
            schema=plan.fields and {"fields": plan.fields},
            referencedTables=[self._reference(*table) for table in plan.tables],
            referencedLogicalViews=[self._reference(*view) for view in sorted(set(plan.views))],
            referencedRoutines=[
                self._reference(*routine, "routineId") for routine in sorted(set(plan.routines))
            ],
        )

    def _advance(self, job):
        if job.ended:
            return
        if job.is_due and not self.held:
            try:
                job.rows = self._warehouse.run(job.plan)
            except Refusal as error:
                job.end(error)
            else:
                job.billed = job.charge
                job.end()
        elif job.is_late:
            job.stop(f"Job timed out after {job.timeout_ms} ms")


def _present(**fields):
    """The service leaves out what is empty."""
    return {name: value for name, value in fields.items() if value}


def _page(items, given, most, owner):
    """A page of `items` and the next one's token, which has characters that a URL must escape."""
    prefix = base64.b32encode(owner.encode()).decode() + "+/="
    start = int(given.get("startIndex", 0))
    if token := given.get("pageToken"):
        offset = token.removeprefix(prefix)
        require(token.startswith(prefix) and offset.isdecimal(), f"unknown pageToken {token}")
        start = int(offset)
    end = start + min(given.get("maxResults", most), most)
    return items[start:end], f"{prefix}{end}" if start < end < len(items) else None
