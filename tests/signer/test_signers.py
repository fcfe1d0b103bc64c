"""The registry of signers, a project's choice among them, and the user's own."""

import http.client
import json
import os
import shutil
from contextlib import closing

import pytest

from support.hosts import own_etc
from support.jupyter import free_port
from support.records import events, project_file
from support.signer import ALGORITHMS, CAPTURED, PATH, Key, Signer, checkpoint_command
from support.verifier import verify_bundle
from support.workbench import NOBODY, snapshot

SIGN = (*checkpoint_command("../first"), "--project")
INIT = ("signer", "init-local")
BAD_REGISTRY = "HW-SIGNER-002"
VARIABLE = "HEARTWOOD_CHECKPOINT_SIGNER_REGISTRY"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def make_link(file, link):
    link(file, file.rename(file.with_name("elsewhere")))


UNGUARDED = {
    "is a link": lambda file: make_link(file, lambda file, real: file.symlink_to(real)),
    "hard link": lambda file: make_link(file, lambda file, real: file.hardlink_to(real)),
    "others": lambda file: file.chmod(0o620),
    "anyone can replace": lambda file: file.parent.chmod(0o777),
    "inside a project": lambda file: (file.parent / ".heartwood").mkdir(),
    "not a file": lambda file: (file.unlink(), os.mkfifo(file, 0o600)),
    "256 KiB": lambda file: file.write_text(file.read_text() + "\n" * 262144),
    "another user": lambda file: os.chown(file, NOBODY, NOBODY),
}


class TestRegistry:
    @pytest.mark.parametrize(
        "why", [*list(UNGUARDED)[:-1], pytest.param("another user", marks=needs_root)]
    )
    @pytest.mark.parametrize("which", ["registry", "pem", "token"])
    def test_a_file_that_others_could_have_written_is_refused(self, heartwood, office, which, why):
        UNGUARDED[why](getattr(office, which))
        assert why in heartwood.refused(BAD_REGISTRY, *SIGN)["message"]
        assert office.requests == []

    def test_only_the_token_must_be_unreadable(self, heartwood, office):
        office.token.chmod(0o640)
        heartwood.refused(BAD_REGISTRY, *SIGN)
        office.token.chmod(0o400)
        office.registry.chmod(0o644)
        office.registry.write_bytes(
            office.registry.read_text().replace("\n", "\r\n").encode("utf-8-sig")
        )
        heartwood.run(*SIGN)

    @pytest.mark.parametrize(
        ("changes", "named"),
        [
            ({"mode": "production"}, "https"),
            ({"endpoint": f"http://localhost:1{PATH}"}, "https"),
            ({"endpoint": f"http://127.0.0.1:1{PATH}?x"}, "query"),
            ({"endpoint": f"http://me@127.0.0.1:1{PATH}"}, "login"),
            ({"endpoint": "http://127.0.0.1:1/sign"}, PATH),
            ({"authorization_token_file": None}, "authorization_token_file"),
            ({"trusted_public_key": "office.pem"}, "full paths"),
            ({"timeout_seconds": 0}, "timeout_seconds"),
            ({"timeout_seconds": 121}, "timeout_seconds"),
            ({"key_id": "two words"}, "key_id"),
            ({"algorithm": "rsa"}, "algorithm"),
            ({"algorithm": ALGORITHMS[1]}, "not the key"),
            ({"public_key_sha256": Key().identity["public_key_sha256"]}, "not the key"),
            ({"private_key": "/x"}, "private_key"),
            ({"name": "Office"}, "lower-case"),
        ],
        ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
    )
    def test_a_mistake_is_named(self, heartwood, signer, changes, named):
        signer.enlist(heartwood, **changes)
        assert named in heartwood.refused(BAD_REGISTRY, *SIGN)["message"]
        assert signer.requests == []

    def test_the_first_found_is_the_only_one(self, fresh, office):
        named = shutil.copy(office.registry, fresh.root / "named.toml")
        (fresh.root / "etc/heartwood").mkdir(parents=True)
        shutil.copy(office.registry, fresh.root / "etc/heartwood")
        system = own_etc(fresh)

        def found(**options):
            return fresh.json("audit", "signer", "list", **options)["registry"]

        assert found() == str(office.registry)
        assert found(prefix=system) == "/etc/heartwood/checkpoint-signers.toml"
        assert found(prefix=system, env={VARIABLE: str(named)}) == str(named)
        for unusable in ("../named.toml", "/nonexistent"):
            fresh.refused(BAD_REGISTRY, "audit", "signer", "list", env={VARIABLE: unusable})
        fresh.refused("HW-POLICY-002", *INIT, prefix=system)

    def test_a_project_holds_only_a_name_and_its_choice_is_recorded(self, heartwood, office):
        settings = heartwood.state / "config.toml"
        with closing(Signer(ALGORITHMS[1])) as second:
            second.enlist(heartwood, "second")
            heartwood.refused("HW-SIGNER-001", "audit", "signer", "select", "third")
            assert (
                heartwood.json("audit", "signer", "select", "second")["selected_profile"]
                == "second"
            )
            heartwood.run(*SIGN)
        assert verify_bundle(heartwood.root / "first", second.pem)
        assert settings.read_text().endswith('[audit]\nsigner = "second"\n')

        again = (*checkpoint_command("../again"), "--project")
        settings.write_text(settings.read_text().replace('"second"', '"gone"'))
        heartwood.refused("HW-SIGNER-001", *again)
        assert office.requests == []
        heartwood.run("audit", "signer", "default")
        heartwood.run(*again)
        chosen = events(project_file(heartwood.state), "signer-chosen")
        assert [event["profile"] for event in chosen] == ["second", None]
        settings.write_text(settings.read_text() + f'endpoint = "{office.endpoint}"\n')
        heartwood.refused("HW-SETUP-001", *checkpoint_command("../third"), "--project")


class TestOwnSigner:
    def key(self, made, fresh):
        return fresh.root / made["profile"]["trusted_public_key"]

    @pytest.mark.unprivileged
    @pytest.mark.parametrize("algorithm", ALGORITHMS)
    def test_it_starts_on_demand_and_says_what_it_is_worth(self, heartwood, algorithm):
        heartwood.refused("HW-SIGNER-001", *SIGN)
        made = heartwood.json(*INIT, "--algorithm", algorithm, "--port", free_port(), cwd="/")
        before = snapshot(heartwood.home / ".config")
        assert heartwood.json(*INIT) == made
        assert snapshot(heartwood.home / ".config") == before
        assert "not independent" in heartwood.run(*SIGN).stderr
        assert verify_bundle(heartwood.root / "first", self.key(made, heartwood))
        assert all(
            path.stat().st_mode & 0o077 == 0 for path in (heartwood.home / ".config").rglob("*")
        )

    def test_it_signs_only_the_claims_on_its_list(self, heartwood):
        heartwood.run(
            *INIT, "--port", free_port(), "--deployment-id=lab-3", "--retention-policy=seven-years"
        )
        for claims in ({"deployment_id": "lab-4"}, {"retention_policy": "one-day"}):
            error = heartwood.refused(
                "HW-SIGNER-004", *checkpoint_command("../first", **claims), "--project", status=1
            )
            assert f"`{next(iter(claims.values()))}`" in error["message"]
        heartwood.run(*SIGN)

    def test_what_an_old_key_signed_still_verifies(self, heartwood):
        old = heartwood.json(*INIT, "--port", free_port())
        heartwood.run(*SIGN)
        heartwood.refused("HW-SESSION-001", *INIT, "--algorithm", ALGORITHMS[1])
        new = heartwood.json(*INIT, "--rotate", "--algorithm", ALGORITHMS[1])
        heartwood.run(*checkpoint_command("../second"), "--project")
        for name, made in (("first", old), ("second", new)):
            signer = heartwood.json("audit", "verify-checkpoint", f"../{name}")["checkpoint"][
                "signer"
            ]
            assert signer["public_key_sha256"] == made["profile"]["public_key_sha256"]
        assert [file.name for file in heartwood.home.rglob("private-*")] == ["private-v2.pem"]

        heartwood.run("audit", "signer", "select", old["profile"]["name"])
        third = (*checkpoint_command("../third"), "--project")
        assert "retired" in heartwood.refused("HW-SIGNER-001", *third)["message"]
        next(heartwood.home.rglob("signer.toml")).unlink()
        heartwood.run(*INIT)
        assert "not independent" in heartwood.run("audit", "verify-checkpoint", "../first").stdout

    def test_it_displaces_no_signer_of_the_institution(self, fresh, office):
        before = office.registry.read_text()
        assert "signer select local-development" in fresh.run(*INIT).stdout
        assert office.registry.read_text().startswith(before)

    def test_its_key_is_made_in_no_project_and_read_by_no_action(self, heartwood):
        heartwood.refused(
            BAD_REGISTRY, *INIT, env={"XDG_CONFIG_HOME": str(heartwood.project / "c")}
        )
        heartwood.run("stop")
        folder = heartwood.root / "open"
        heartwood.env["XDG_CONFIG_HOME"] = str(folder)
        heartwood.run(*INIT)
        (folder / "table.csv").write_text("17")
        heartwood.run("sandbox", "allow", "--input", folder)
        assert heartwood.run("sandbox", "run", "cat", folder / "table.csv").stdout == "17"
        for name in ("private-v1.pem", "token"):
            assert (secret := folder / "heartwood/local-signer" / name).is_file()
            assert heartwood.run("sandbox", "run", "cat", secret, status=1).stdout == ""

    @needs_root
    @pytest.mark.unprivileged
    def test_another_user_on_its_port_is_not_sent_the_token(self, heartwood, signer):
        heartwood.run(*INIT, "--port", signer.port)
        heartwood.run(*SIGN)
        assert signer.requests == []

    def test_it_serves_the_documented_contract(self, heartwood):
        port = free_port()
        made = heartwood.json(*INIT, "--port", port)
        assert (
            f"127.0.0.1:{port}".encode()
            in heartwood.start("signer", "serve-local").stdout.readline()
        )
        heartwood.refused("HW-GATEWAY-001", "signer", "serve-local", status=1)
        token = (heartwood.home / ".config/heartwood/local-signer/token").read_text()
        bundle = shutil.copytree(CAPTURED / "ed25519/bundle", heartwood.root / "again")
        checkpoint = json.loads((bundle / "checkpoint.json").read_text())
        wanted = {
            "schema_version": "heartwood.audit-checkpoint-sign-request.v1",
            "statement": checkpoint["statement"],
        }

        def send(body=wanted, path=PATH, method="POST", token=token, kind="application/json"):
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
                connection.request(method, path, json.dumps(body), headers)
                response = connection.getresponse()
                return response.status, json.load(response)

        assert send(path="/healthz", method="GET", token="") == (200, {"status": "ready"})
        for status, change in [
            (401, {"token": ""}),
            (401, {"token": token[:-1]}),
            (404, {"path": f"{PATH}?x"}),
            (404, {"method": "PUT"}),
            (413, {"body": " " * 65536}),
            (415, {"kind": "text/plain"}),
            (422, {"body": wanted | {"extra": 1}}),
            (422, {"body": wanted | {"schema_version": "v0"}}),
            (422, {"body": wanted | {"statement": wanted["statement"] | {"audit_event_count": 0}}}),
        ]:
            found, body = send(**change)
            assert (found, list(body)) == (status, ["error"]), change
        checkpoint["signature"] = send()[1]
        (bundle / "checkpoint.json").write_text(
            json.dumps(checkpoint, sort_keys=True, separators=(",", ":")) + "\n"
        )
        assert verify_bundle(bundle, self.key(made, heartwood))
        heartwood.run(*SIGN)
