"""Keys in GNOME Keyring, which runs on a session bus and in a home of the test's own."""

import shutil
import subprocess
from contextlib import closing

import pytest

from support import bus as dbus
from support.keyring import COLLECTION, NAME, ROOT
from support.research import skip_loudly
from support.routes import (
    KEYRING_FAULT,
    STANFORD,
    STANFORD_VARIABLE,
    assert_keyless,
    connect_named,
    credential_source,
    failed_turn,
    next_key,
    places_holding,
    setup_flags,
)
from support.workbench import CANARY_KEY, snapshot, wait_until

REMEMBER = ["models", "connect", STANFORD, "scripted", "--remember-credential"]


class GnomeKeyring:
    def __init__(self, bus, home):
        for program in ("gnome-keyring-daemon", "dbus-send"):
            if not shutil.which(program):
                skip_loudly(f"there is no {program}: install gnome-keyring")
        self.home = home
        self._env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(bus.folder),
            dbus.VARIABLE: bus.address,
            "DBUS_SYSTEM_BUS_ADDRESS": bus.address,
        }
        self._log_in()

    def _log_in(self):
        self._process = subprocess.Popen(
            ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        with self._process.stdin as password:
            password.write(b"the login password")
        wait_until(lambda: "boolean false" in self._property("Locked"))

    def _send(self, path, method, *arguments):
        command = ["dbus-send", "--session", "--print-reply", f"--dest={NAME}", path, method]
        done = subprocess.run([*command, *arguments], env=self._env, capture_output=True, text=True)
        return done.stdout

    def _property(self, name):
        names = "string:org.freedesktop.Secret.Collection", f"string:{name}"
        return self._send(COLLECTION, "org.freedesktop.DBus.Properties.Get", *names)

    def count(self):
        listed = self._property("Items")
        assert "array" in listed
        return listed.count("object path")

    def lock(self):
        self._send(ROOT, "org.freedesktop.Secret.Service.Lock", f"array:objpath:{COLLECTION}")
        assert "boolean true" in self._property("Locked")

    def log_in_again(self):
        self.close()
        self._log_in()

    def close(self):
        self._process.terminate()
        self._process.wait()


@pytest.fixture
def keyring(fresh, tmp_path):
    with closing(dbus.Bus()) as bus, closing(GnomeKeyring(bus, tmp_path)) as keyring:
        fresh.env[dbus.VARIABLE] = bus.address
        yield keyring


@pytest.fixture
def study(fresh, model, keyring):
    return connect_named(fresh, model)


def remember(study, key=CANARY_KEY, **options):
    study.run(*REMEMBER, env={STANFORD_VARIABLE: key}, **options)
    study.run("stop", **options)


def test_a_key_is_remembered_across_logins_until_it_is_forgotten(study, model, keyring):
    remember(study, "sk-replaced-by-the-next")
    remember(study)
    assert keyring.count() == 1
    keyring.log_in_again()
    assert (credential_source(study), next_key(study, model)) == ("keyring", CANARY_KEY)
    assert places_holding(study, CANARY_KEY) == []
    assert CANARY_KEY not in repr(snapshot(keyring.home))
    assert study.json("models", "forget") == {"forgotten": True, "remaining": None}
    assert keyring.count() == 0
    assert_keyless(study, model)


def test_each_project_has_its_own(study, model, keyring):
    other = study.root / "other"
    other.mkdir()
    remember(study)
    study.run(*setup_flags(), cwd=other)
    assert_keyless(study, model, cwd=other)
    remember(study, "sk-of-the-other-project", cwd=other)
    assert keyring.count() == 2
    assert next_key(study, model, cwd=other) == "sk-of-the-other-project"
    study.run("models", "forget", cwd=other)
    assert (keyring.count(), next_key(study, model)) == (1, CANARY_KEY)


def test_a_locked_keyring_gives_and_takes_nothing_until_it_is_unlocked(study, model, keyring):
    remember(study)
    keyring.lock()
    assert "locked" in failed_turn(study, KEYRING_FAULT)["message"]
    assert model.requests == []
    study.refused(KEYRING_FAULT, *REMEMBER, status=1, env={STANFORD_VARIABLE: "sk-never-saved"})
    assert places_holding(study, "sk-never-saved") == []
    keyring.log_in_again()
    assert next_key(study, model) == CANARY_KEY


def test_forget_takes_a_locked_key_out_of_use_and_deletes_it_later(study, model, keyring):
    remember(study)
    keyring.lock()
    study.refused(KEYRING_FAULT, "models", "forget", status=1)
    keyring.log_in_again()
    assert_keyless(study, model)
    assert keyring.count() == 1
    study.run("models", "forget")
    assert keyring.count() == 0


def test_a_service_that_outlasts_a_login_reaches_the_new_keyring(study, model, keyring):
    remember(study)
    keyring.lock()
    failed_turn(study, KEYRING_FAULT)
    keyring.log_in_again()
    assert next_key(study, model) == CANARY_KEY
