"""`heartwood.audit`, and its canonical JSON against Python's own."""

import datetime
import json
import math
import random
import struct

import pytest

from heartwood import HeartwoodError, audit
from support.records import canonical, digest, sql, verify_export
from support.signer import ALGORITHMS, CAPTURED, CLAIMS, Key
from support.verifier import describe


def any_float(draw):
    kinds = [
        lambda: struct.unpack("d", draw.randbytes(8))[0],
        lambda: draw.randint(-999, 999) * 10.0 ** draw.randint(-20, 20),
        # These have two shortest spellings that are equally near.
        lambda: math.ldexp(draw.getrandbits(draw.choice([1, 4, 53])), draw.randint(-60, 10)),
    ]
    value = draw.choice(kinds)()
    return value if math.isfinite(value) else -0.0


def any_text(draw):
    ranges = [(0, 0x80), (0x61, 0x64), (0x80, 0x10000), (0xD7FF, 0xE001), (0xFFFE, 0x110000)]
    text = "".join(chr(draw.randrange(*draw.choice(ranges))) for _ in range(draw.randrange(4)))
    # Two surrogates that happen to pair up come back from JSON as one character.
    return json.loads(json.dumps(text))


def any_value(draw, depth=0):
    kinds = [
        lambda: draw.choice([None, True, False]),
        lambda: draw.choice([-1, 1]) * draw.getrandbits(draw.choice([1, 53, 63, 64, 65, 700])),
        lambda: any_float(draw),
        lambda: any_text(draw),
        lambda: [any_value(draw, depth + 1) for _ in range(draw.randrange(4))],
        lambda: {any_text(draw): any_value(draw, depth + 1) for _ in range(draw.randrange(6))},
    ]
    return draw.choice(kinds if depth < 4 else kinds[:4])()


def test_canonical_json_is_pythons_for_arbitrary_values():
    draw = random.Random(1)
    for value in [
        *(any_value(draw) for _ in range(20_000)),
        *(any_float(draw) for _ in range(100_000)),
    ]:
        raw = json.dumps(value, ensure_ascii=False, indent=1).encode(errors="backslashreplace")
        for text in (json.dumps(value), raw.decode()):
            assert audit.canonical_json(text).encode() == canonical(value)


@pytest.mark.parametrize("text", ["NaN", '{"a": 1, "a": 2}', "[1] 2", "[" * 100_000], ids=range(4))
def test_text_without_one_meaning_is_refused(text):
    with pytest.raises(HeartwoodError, match="HW-SESSION-001"):
        audit.canonical_json(text)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_bundle_that_python_wrote_with_arbitrary_payloads_verifies(tmp_path, algorithm):
    draw, records, head = random.Random(2), [], None
    template = verify_export((CAPTURED / "ed25519/bundle/audit.jsonl").read_bytes())[0]
    for number in range(500):
        fields = {"sequence": number, "previous_event_hash": head, "event_hash": None}
        record = template | fields | {"payload": {any_text(draw): any_value(draw)}}
        record["event_hash"] = head = digest(record)
        records.append(record)
    bundle, content = tmp_path / "bundle", b"".join(canonical(record) + b"\n" for record in records)
    bundle.mkdir()
    (bundle / "audit.jsonl").write_bytes(content)
    # ECDSA draws either of its two values of S.
    for _ in range(12):
        key = Key(algorithm)
        key.seal(bundle, describe(content, records))
        (tmp_path / "key.pem").write_bytes(key.pem)
        found = audit.verify_checkpoint(bundle, tmp_path / "key.pem")
        assert (found.records, found.head, found.signer) == (
            500,
            head,
            audit.Signer(**key.identity),
        )
    assert audit.verify_export(bundle / "audit.jsonl") == audit.Chain(
        "session-main", 500, head, False
    )
    with pytest.raises(HeartwoodError, match="HW-AUDIT-006"):
        audit.verify_checkpoint(bundle, CAPTURED / "ed25519/public.pem")


def test_a_project_is_verified_exported_and_checkpointed(heartwood, record, office, monkeypatch):
    for kind in ("STATE", "CONFIG"):
        monkeypatch.delenv(f"XDG_{kind}_HOME", raising=False)
    monkeypatch.setenv("HOME", str(heartwood.home))
    monkeypatch.chdir(heartwood.root)
    session, own = audit.verify("study")
    assert audit.export("a.jsonl", "study") == session
    assert audit.export("b.jsonl", "study", session_id=None) == own
    made = audit.checkpoint(
        "first", "study", **CLAIMS | {"retain_until": datetime.date(2099, 1, 2)}
    )
    assert (made.head, made.retain_until) == (session.head, "2099-01-02")
    assert audit.verify_checkpoint("first", office.pem) == made
    assert audit.verify("study", against="first")[0] == session

    sql(record, "DELETE FROM journal WHERE sequence > 4")
    with pytest.raises(HeartwoodError, match="HW-AUDIT-005"):
        audit.verify("study")
    with pytest.raises(HeartwoodError, match="no folder"):
        audit.verify("nowhere")
