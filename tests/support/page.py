"""A researcher's steps in Heartwood's page, which may be a tab or JupyterLab's frame."""

from playwright.sync_api import expect

from support.gateway import Gateway


def visit(workbench, page, **options):
    """Opens the link that a gateway in the project prints."""
    gateway = Gateway(workbench, **options)
    page.goto(gateway.url)
    return gateway


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    tab = page.get_by_role("navigation", name="Panels").get_by_role("button", name=name)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")
    return page.locator("#conversation" if name == "Conversation" else "#panel")


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_label("Message", exact=True).press("Enter")


def connect(page, model, key=None):
    page.get_by_label("Address").fill(model.url)
    page.get_by_label("Model name").fill("scripted")
    if key:
        page.get_by_label("Key, if").fill(key)
    button(page, "Confirm and connect").click()
    expect(facts(page)).to_contain_text("Model scripted")


def facts(page):
    return page.get_by_role("list", name="What protects this work")


def review(page):
    return page.locator(".review")


def replies(page):
    return page.locator("#entries .reply")


def wait_for_status(page, status):
    expect(page.locator("#conversation")).to_have_attribute("data-status", status)


def has_loaded(image):
    expect(image).to_have_js_property("complete", True)
    return image.evaluate("image => image.naturalWidth > 0")
