"""The Batch Connect app in `docs/ondemand`, rendered by Ruby and run behind the replica."""

import sys
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import open_panel, tiles
from support.jupyter import request
from support.portal import APP, Job, parse_yaml, render
from support.replicas import OnDemand

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def answers(fresh):
    return {"environment": sys.prefix, "folder": str(fresh.root)}


def through(portal, method, path, headers=None, body=None):
    return request(urlsplit(portal.origin).port, method, f"{portal.prefix}/{path}", headers, body)


def log_in(portal, password):
    fields = urlencode({"token": password, "password": password})
    return through(portal, "POST", "login", FORM | {"Origin": portal.origin}, fields)


def cookies(response):
    return "; ".join(each.split(";")[0] for each in response.headers.get_all("Set-Cookie", []))


def assert_kept_out(job):
    """Another portal user, and someone who connects to the node itself and names the owner."""
    with OnDemand(job.port, user="other") as portal:
        jar = {"Cookie": cookies(log_in(portal, "guess")) + "; " + cookies(log_in(portal, ""))}
        for path in ("lab", "heartwood/", "heartwood/api/openapi.json"):
            answer = through(portal, "GET", path, jar)
            assert answer.headers["Location"].startswith(f"{job.base_url}login")
        assert through(portal, "GET", "api/contents", jar).status == 403
        own_page = jar | {"Origin": portal.origin}
        assert through(portal, "POST", "heartwood/api/page-token", own_page).status == 403
        assert through(portal, "GET", "heartwood/", jar | UPGRADE).status == 403
    forged = {"X-Forwarded-User": "owner"}
    assert request(job.port, "GET", f"{job.base_url}heartwood/", forged).status == 302


def test_the_button_lets_the_owner_in_and_nobody_else(page, fresh, answers):
    with Job(fresh, answers) as job:
        connection = job.connection()
        card = render(APP / "view.html.erb", connection)
        dashboard = f"{job.portal.origin}/dashboard"
        page.route(dashboard, lambda route: route.fulfill(content_type="text/html", body=card))
        page.goto(dashboard)
        with page.context.expect_page() as opened:
            page.get_by_role("button", name="Connect to Heartwood").click()
        lab = opened.value
        expect(tiles(lab)).to_have_count(1)
        expect(lab.locator(".jp-DirListing-itemText", has_text="study")).to_be_visible()
        assert open_panel(lab).title() == "Heartwood"

        assert_kept_out(job)
        arguments = job.arguments()
        assert any("\0gateway\0tile\0" in each for each in arguments)
        addresses = [exchange.target for exchange in job.portal.exchanges]
        for seen in (*arguments, *addresses, job.log):
            assert connection["password"] not in seen


def test_the_owners_login_serves_the_portals_pages_and_no_other_site(fresh, answers):
    with Job(fresh, answers) as job:
        jar = {"Cookie": cookies(log_in(job.portal, job.connection()["password"]))}

        def status(origin):
            headers = jar | UPGRADE | {"Origin": origin}
            return through(job.portal, "GET", "api/events/subscribe", headers).status

        assert status(job.portal.origin) == 101
        assert status("http://elsewhere.test") == 403


def test_the_users_own_jupyter_settings_cannot_open_the_job(fresh, answers):
    (fresh.home / ".jupyter").mkdir()
    classes = ("IdentityProvider", "LabApp", "NotebookApp", "ServerApp")
    for app in ("", "lab_", "notebook_", "server_"):
        settings = "".join(f"c.{name}.token = ''\n" for name in classes)
        (fresh.home / f".jupyter/jupyter_{app}config.py").write_text(settings)
    with Job(fresh, answers) as job:
        jar = {"Cookie": cookies(log_in(job.portal, job.connection()["password"]))}
        own_page = jar | {"Origin": job.portal.origin}
        assert through(job.portal, "POST", "heartwood/api/page-token", own_page).status == 200
        assert_kept_out(job)


def test_a_job_that_got_no_password_does_not_start(fresh, answers):
    with Job(fresh, answers, env={"TEST_LENGTH": "0"}) as job:
        assert job.connection() is None
        assert "no password" in job.log


def test_a_folders_name_is_never_read_as_shell(fresh, answers):
    name = "it's $(touch ran) `touch ran`"
    (fresh.home / name / "cohort").mkdir(parents=True)
    with Job(fresh, answers | {"folder": f"~/{name}"}) as job:
        jar = {"Cookie": cookies(log_in(job.portal, job.connection()["password"]))}
        listing = through(job.portal, "GET", "api/contents", jar).json
        assert [entry["name"] for entry in listing["content"]] == ["cohort"]
    assert list(fresh.root.rglob("ran")) == []


@pytest.mark.parametrize(
    ("field", "said"), [("environment", "has no jupyter-lab"), ("folder", "is not a folder")]
)
def test_a_wrong_answer_ends_the_job_with_the_reason(fresh, answers, field, said):
    with Job(fresh, answers | {field: "~/missing"}) as job:
        assert job.connection() is None
        assert job.process.returncode == 1
        assert f"{fresh.home}/missing {said}" in job.log


def test_the_form_gives_the_scheduler_its_options():
    assert parse_yaml((APP / "manifest.yml").read_text())["role"] == "batch_connect"
    form = parse_yaml((APP / "form.yml").read_text())
    assert set(form["attributes"]) <= set(form["form"])
    defaults = {name: str(form["attributes"][name]["value"]) for name in ("cores", "memory_gb")}
    assert parse_yaml(render(APP / "submit.yml.erb", defaults)) == {
        "batch_connect": {"template": "basic"},
        "script": {"native": ["--nodes=1", "--cpus-per-task=2", "--mem=8G"]},
    }
