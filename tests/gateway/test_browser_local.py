"""A local model in the page: chosen, downloaded, started and put away."""

import pytest
from playwright.sync_api import expect

from support import model_files
from support.browser import axe
from support.hub import COMMIT, Stall
from support.local import Site
from support.model import say
from support.page import button, facts, open_tab, replies, send, visit

pytestmark = pytest.mark.timeout(300)

MARKUP = "<img src=x onerror=alert(1)>"


def test_from_an_empty_folder_to_an_answer_from_a_compute_node(fresh, model, hub, visitor, page):
    site = Site(fresh, model)
    site.slurm()
    site.runtime("vllm")
    hub.publish("lab/coder", model_files.transformers(), tags=[f"license:{MARKUP}"])
    visit(fresh, page)
    page.get_by_role("combobox", name="Service").select_option(index=3)
    expect(page.get_by_label("Model name")).to_be_hidden()
    button(page, "Confirm and connect").click()
    expect(facts(page)).to_contain_text("Model qwen3-coder-30b-fp8")
    panel, dialog = page.locator("#panel"), page.get_by_role("dialog")
    expect(panel).to_contain_text("It is not downloaded yet")
    assert axe(page) == []

    page.get_by_label("Any public Hugging Face model").fill("lab/coder")
    button(page, "Inspect…").click()
    expect(dialog).to_contain_text(COMMIT)
    expect(dialog).to_contain_text(MARKUP)
    assert (axe(page), hub.weight_requests) == ([], [])
    hub.misbehave(stall := Stall())
    button(dialog, "Download and use").click()
    expect(panel).to_contain_text("Downloading coder")
    stall.released.set()
    expect(facts(page)).to_contain_text("Model coder")

    open_tab(page, "Conversation")
    send(page, "Hello.")
    button(page, "Open Local model").click()
    button(page, "Start the model…").click()
    expect(dialog).to_contain_text("--gres=gpu:nvidia_l40s:1")
    assert not (site.bin / "srun.arguments").exists()
    (site.bin / "queue").touch()
    button(dialog, "Request it").click()
    expect(panel).to_contain_text("other jobs are ahead of it")

    open_tab(page, "Conversation")
    model.script(say("From the node."))
    button(page, "Try again").click()
    expect(page.locator("#standing")).to_contain_text("Waiting for Slurm job 7")
    (site.bin / "queue").unlink()
    expect(replies(page)).to_contain_text("From the node.")

    open_tab(page, "Local model")
    button(page, "Stop the model").click()
    site.assert_nothing_is_left()
    assert visitor.errors == []


def test_a_model_is_imported_exported_and_removed(fresh, site, model, page):
    fresh.setup(model.url)
    folder = site.files("original", {"tiny.gguf": model_files.gguf(), "bad.gguf": b"<html>"})
    visit(fresh, page)
    panel = open_tab(page, "Local model")
    for name, outcome in [("bad", "is a web page"), ("tiny", "Install llama.cpp")]:
        page.get_by_label("A GGUF file").fill(str(folder / f"{name}.gguf"))
        button(page, "Import").click()
        expect(panel).to_contain_text(outcome)

    button(page, "Export tiny").click()
    page.get_by_label("The file to write").fill("tiny.tar")
    button(page, "Export").click()
    expect(panel).to_contain_text("is written to tiny.tar")
    assert fresh.json("models", "inspect-bundle", "tiny.tar")["valid"]

    button(page, "Remove tiny").click()
    button(page, "Remove").click()
    expect(panel).to_contain_text("is removed")
    assert site.stored == []
