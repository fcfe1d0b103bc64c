"""`config.toml` as people edit it."""

import codecs

import pytest

from support.model import Held, say
from support.workbench import CANARY_KEY, finish, is_alive, snapshot, wait_until

SETTINGS = """\
# Réglages de l'étude
version = 1

[model]  # the laboratory's server
source = "custom"
id = "by-hand"  # ask before changing
base_url = "{url}"
temperature = 0.5

[limits]
# Long enough for the cohort query.
action_seconds = 900
"""
SECRET_URLS = {
    "password": f"http://me:{CANARY_KEY}@127.0.0.1:9/v1",
    "user": f"http://{CANARY_KEY}@127.0.0.1:9/v1",
    "query": f"http://127.0.0.1:9/v1?api-key={CANARY_KEY}",
    "fragment": f"http://127.0.0.1:9/v1#{CANARY_KEY}",
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.fixture
def settings(heartwood, model):
    file = heartwood.state / "config.toml"
    file.write_text(SETTINGS.format(url=model.url))
    return file


def replace_line(file, number, line):
    lines = file.read_text().splitlines()
    lines[number - 1] = line
    file.write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("number", "line", "key"),
    [
        (2, 'version = "1"', "version"),
        (4, "[modle]", "modle"),
        (5, 'source = "costum"', "source"),
        (6, "id = by-hand", "id"),
        (6, 'id = "by-hand', "id"),
        (6, 'id = " "', "id"),
        (7, 'base_url = "localhost:8080"', "base_url"),
        (8, 'id = "again"', "id"),
        (8, "temperature = 0,5", "temperature"),
        (8, "temperature = 7", "temperature"),
        (8, "temprature = 0.5", "temprature"),
        (12, "action_seconds = 0", "action_seconds"),
        (12, 'action_seconds = "15 minutes"', "action_seconds"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key(heartwood, settings, number, line, key):
    heartwood.run("status")
    replace_line(settings, number, line)
    before = settings.read_bytes()
    for command in (["--prompt", "Go."], ["doctor"], ["setup", "--yes"]):
        place, _, _ = heartwood.refused("HW-SETUP-001", *command)["message"].partition(": ")
        assert place.startswith(f"{settings}, line {number}, key `")
        assert place.endswith(f"{key}`")
    assert settings.read_bytes() == before


def test_a_missing_key_is_named_with_the_line_of_its_table(heartwood, settings):
    replace_line(settings, 7, "")
    message = heartwood.refused("HW-SETUP-001", "status")["message"]
    assert "line 4" in message
    assert "`base_url`" in message


@pytest.mark.parametrize(("line", "is_curly"), [("id = “by-hand”", True), ("id = by-hand", False)])
def test_curly_quotes_are_pointed_out(heartwood, settings, line, is_curly):
    replace_line(settings, 6, line)
    assert ("curly quotes" in heartwood.refused("HW-SETUP-001", "status")["hint"]) == is_curly


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_settings_mean_the_same_however_an_editor_saved_them(heartwood, model, settings, save):
    text = settings.read_text()
    settings.write_bytes(save(text))
    model.script(say("Read."))
    heartwood.ask()
    assert (model.requests[0].body["model"], model.requests[0].body["temperature"]) == (
        "by-hand",
        0.5,
    )

    heartwood.setup(model.url, model_id="next")
    assert settings.read_text().startswith("# Réglages de l'étude\n")

    settings.write_bytes(save(text.replace("900", "-1")))
    assert "line 12," in heartwood.refused("HW-SETUP-001", "status")["message"]


def test_setup_changes_the_model_and_keeps_every_comment_and_other_key(heartwood, model, settings):
    expected = settings.read_text().replace("by-hand", "next").splitlines()
    heartwood.setup(model.url, model_id="next")
    lines = settings.read_text().splitlines()
    assert [line for line in lines if not line.startswith("tool_calls")] == expected


def test_settings_from_a_newer_version_are_refused_and_untouched(heartwood, settings):
    settings.write_text('version = 2\n\n[future]\nkey = "unknown here"\n')
    before = snapshot(heartwood.root)
    for command in (["--prompt", "Go."], ["doctor"], ["setup", "--yes"]):
        heartwood.refused("HW-PROJECT-008", *command)
    assert snapshot(heartwood.root) == before


@pytest.mark.parametrize("url", SECRET_URLS.values(), ids=SECRET_URLS)
def test_setup_refuses_an_address_with_a_secret_and_does_not_repeat_it(fresh, model, url):
    result = fresh.setup(url, status=64)
    assert "HW-SETUP-003" in result.stderr
    assert CANARY_KEY not in result.stdout + result.stderr
    assert snapshot(fresh.project) == snapshot(fresh.home) == {}
    fresh.setup(model.url)


@pytest.mark.parametrize(
    "line",
    [f'base_url = "{SECRET_URLS["query"]}"', f'api_key = "{CANARY_KEY}"', CANARY_KEY],
    ids=["address", "key", "pasted"],
)
def test_a_secret_typed_into_the_file_is_refused_and_not_repeated(heartwood, settings, line):
    replace_line(settings, 7, line)
    error = heartwood.refused("HW-SETUP-001", "status")
    assert "line 7" in error["message"]
    assert CANARY_KEY not in str(error)


def test_broken_settings_stand_between_nobody_and_pause_stop_or_the_record(
    heartwood, model, settings
):
    held = Held(say("Never."))
    model.script(held)
    waiting = heartwood.start("--json", "--prompt", "Go.")
    assert held.reached.wait(20)
    service = heartwood.service_pid()
    settings.write_text("[model\n")

    assert heartwood.json("pause")["status"] == "paused"
    assert finish(waiting).json["status"] == "paused"
    heartwood.refused("HW-SETUP-001", "resume")
    assert heartwood.json("stop")["stopped"]
    wait_until(lambda: not is_alive(service))
    assert heartwood.json("replay")["status"] == "paused"
    assert heartwood.json("audit", "verify")["valid"]
