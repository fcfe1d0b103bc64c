"""Reads a project's records, and checks an export, with none of Heartwood's own code."""

import hashlib
import json
import sqlite3
from contextlib import closing

RECORD_KEYS = {
    "schema_version",
    "event_id",
    "session_id",
    "sequence",
    "event_type",
    "occurred_at",
    "payload",
    "previous_event_hash",
    "event_hash",
}


def session_file(state, session="session-main"):
    return state / "sessions" / session / "session.sqlite3"


def project_file(state):
    return state / "audit" / "project.sqlite3"


def sql(file, statement):
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database, database:
        return database.execute(statement).fetchall()


def stored(file):
    """Each row's event, with its stamp and salt."""
    return [json.loads(row) for (row,) in sql(file, "SELECT event FROM journal ORDER BY sequence")]


def events(file, kind=None):
    return [row["event"] for row in stored(file) if kind in (None, row["event"]["type"])]


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode("ascii")


def digest(value):
    return "sha256:" + hashlib.sha256(canonical(value)).hexdigest()


def verify_export(content):
    """Returns the records of an export, or fails an assertion."""
    *lines, rest = content.split(b"\n")
    assert rest == b"", "the last line is not ended"
    records = [json.loads(line) for line in lines]
    previous = None
    for index, (line, record) in enumerate(zip(lines, records, strict=True)):
        assert line == canonical(record), f"line {index} is not canonical"
        assert set(record) == RECORD_KEYS
        assert record["schema_version"] == "heartwood.audit-event.v1"
        assert all(record[key] for key in ("event_id", "session_id", "event_type", "occurred_at"))
        assert isinstance(record["payload"], dict)
        assert record["session_id"] == records[0]["session_id"]
        assert record["sequence"] == index, f"line {index} is out of place"
        assert record["previous_event_hash"] == previous, f"line {index} is not linked"
        previous = digest({**record, "event_hash": None})
        assert record["event_hash"] == previous, f"line {index} was changed"
    return records


def lengthen(file, count):
    """Repeats the rows of a store, all of them each time, until there are at least `count`."""
    with closing(sqlite3.connect(file)) as store, store:
        rows = store.execute("SELECT event, record FROM journal ORDER BY sequence").fetchall()
        head = json.loads(rows[-1][1])["event_hash"]
        for sequence in range(len(rows), -(-count // len(rows)) * len(rows)):
            event, record = map(json.loads, rows[sequence % len(rows)])
            event["sequence"] = sequence
            record["payload"]["session_event_hash"] = digest(event)
            record |= {"sequence": sequence, "previous_event_hash": head, "event_hash": None}
            head = record["event_hash"] = digest(record)
            row = (sequence, canonical(event).decode(), canonical(record).decode())
            store.execute("INSERT INTO journal VALUES (?, ?, ?)", row)
