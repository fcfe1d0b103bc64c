"""The `browser` tool: real Chromium, in the real sandbox."""

import base64
import shutil

import pytest

from support.listener import Listener
from support.model import call, say
from support.providers import Messages
from support.providers.fixtures import only
from support.providers.script import Reply
from support.research import skip_loudly
from support.study import EVERYWHERE, set_policy, settle, write
from support.turns import act, open_gate, propose, wait_at_gate
from support.workbench import finish

pytestmark = pytest.mark.timeout(600)

# An action's own servers are at 127.0.0.1.
ELSEWHERE = "127.0.0.2"
REPORT = "<title>Report</title><h1>Deaths</h1><script>document.write(6 * 7)</script>"


@pytest.fixture(autouse=True)
def _chromium():
    shutil.which("chromium") or skip_loudly("there is no `chromium` for the browser tool")


def browser(url, **arguments):
    return "browser", {"url": url, **arguments}


def offered(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


def embedding(*urls):
    tags = (
        '<img src="{0}/i"><iframe src="{0}/f"></iframe><script src="{0}/s"></script>'
        '<link rel="preconnect" href="{0}"><script>fetch("{0}/x"); navigator.sendBeacon("{0}/b");'
        'new WebSocket("{0}".replace("http", "ws"))</script>'
    )
    return "<p>Embedded</p>" + "".join(map(tags.format, urls))


@pytest.mark.parametrize("host", [EVERYWHERE[1], EVERYWHERE[2], EVERYWHERE[5]])
def test_a_report_an_app_and_a_site_open_and_lead_to_no_forbidden_listener(fresh, model, host):
    study = settle(fresh, model, host)
    with (
        Listener(address=ELSEWHERE) as far,
        Listener() as near,
        Listener(address=ELSEWHERE) as site,
    ):
        page = REPORT + embedding(far.url, near.url)
        targets = {"/far": far.url, "/near": near.url}
        site.answer = lambda request: (
            (302, "", {"Location": targets[request.path]})
            if request.path in targets
            else (200, page, {"Content-Type": "text/html"})
        )
        set_policy(study, mirrors=[site.host, far.host])
        study.run("sandbox", "allow", "--host", site.host)
        secret = write(study, study.home / "secret.txt", "not for the model")
        write(study, "my report.html", page)
        write(study, "leave.html", f"<script>location = 'file://{secret}'</script>")
        with Listener() as unused:
            port = unused.server_port
        app = f"python3 -m http.server --bind 127.0.0.1 {port}"
        report, served, visited, redirected, left = act(
            study,
            model,
            browser("my report.html#top"),
            browser(f"http://127.0.0.1:{port}/my report.html", command=app),
            browser(site.url),
            browser(f"{site.url}/{'far' if study.user else 'near'}"),
            browser("leave.html"),
        )
        assert (far.connections, near.connections) == (0, 0)
    for opened in (report, served, visited):
        assert opened.state == "succeeded"
        assert "Title: Report\nDeaths\n42" in opened.told
    assert f"--host {far.host}" in visited.told
    assert site.requests[-1].path in (*targets, "/favicon.ico")
    assert "Deaths" not in redirected.told
    assert "not for the model" not in left.told
    assert "browser" in offered(model.requests[0])


@only(Messages)
def test_the_screenshot_goes_to_a_model_that_takes_pictures(fresh, provider):
    write(fresh, "report.html", REPORT)
    provider.script(Reply(browser("report.html")), Reply("Seen."))
    fresh.ask()
    fresh.json("allow")
    [picture] = provider.requests[-1].heard.pictures
    assert base64.b64decode(picture)[:20] == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (1280).to_bytes(
        4, "big"
    )


def test_what_is_no_page_is_refused_before_review(heartwood, model):
    urls = ["chrome://version", "javascript:1", "", "https://me@a.test", "view-source:file:///"]
    model.script(call(*map(browser, urls), browser("https://a.test", command="x")), say("Oh."))
    assert heartwood.ask()["status"] == "idle"
    assert len(model.requests[-1].tool_results) == 6


def test_a_file_outside_the_project_or_in_its_state_is_refused(heartwood, model):
    ended = act(heartwood, model, browser("../outside.html"), browser(".heartwood/config.toml"))
    assert [(state, "HW-WORKSPACE" in told) for state, told in ended] == [("failed", True)] * 2


def test_it_is_not_offered_without_a_sandbox(fresh, model):
    write(settle(fresh, model, "none"), "report.html", REPORT)
    [(state, told)] = act(fresh, model, browser("report.html"))
    assert (state, "browser" in offered(model.requests[0])) == ("failed", False)
    assert "no Chromium" in told


def test_one_more_than_the_cap_is_refused(fresh, model):
    study = settle(fresh, model, "namespaces")
    set_policy(study, caps={"browser_sessions": 1})
    write(study, "report.html", REPORT)
    held = "touch gate.reached; until [ -e gate.open ]; do sleep 0.01; done; false"
    propose(study, model, browser("http://localhost:1", command=held))
    first = study.start("allow")
    wait_at_gate(study)

    def visit():
        model.script(call(browser("report.html")), say("Seen."))
        study.ask("Look.", "--session-id", "other")
        study.json("allow", "--session-id", "other")
        return model.requests[-1].tool_results[-1]

    assert "which is its cap" in visit()
    model.script(say("It did not start."))
    open_gate(study)
    finish(first)
    assert "Deaths" in visit()
