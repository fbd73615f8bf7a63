"""The API reference and the reports, in real Chromium."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP
from tests.support.commands import run
from tests.support.datasets import picture_folders


def test_the_api_reference_needs_no_internet(visit, server):
    page = visit(f"{server.url}/docs")
    expect(page.get_by_role("button", name="POST /v1/models/{name}/predict Classify images")).to_be_visible()


def test_a_report_holds_everything_in_one_file(visit, tmp_path):
    folder = picture_folders(tmp_path / "data", names=(MARKUP, "b"))
    run("train", "auto", "--data", folder, "--out", tmp_path / "m.onnx", "--epochs", 10)
    expect(visit((tmp_path / "m.html").as_uri()).get_by_role("img", name="Validation accuracy")).to_be_visible()
    (folder / "b/0.png").rename(folder / MARKUP / "mislabelled.png")
    run("evaluate", tmp_path / "m.onnx", "--data", folder, "--report", tmp_path / "e.html")
    page = visit((tmp_path / "e.html").as_uri())
    expect(page.locator(".mistakes figcaption")).to_contain_text([f"labelled {MARKUP}"])
    expect(page.locator(".confusion td")).to_have_text(["", "20", "1", "", "19"])
    expect(page.locator(".filters img")).to_have_count(24)
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
    expect(page.locator(".confusion th[scope=col]").first).to_have_css("writing-mode", "horizontal-tb")
    assert page.evaluate(
        "[...document.querySelectorAll('.mistakes img')].every((image) => image.naturalHeight > image.height)"
    )
