"""The pages, in real Chromium."""

import base64
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from cnnserve.card import Calibration
from tests.support.commands import run
from tests.support.datasets import picture_folders
from tests.support.models import model_bytes, put
from tests.support.server import DIGIT, ROOT, Server, program

SEVEN = [(0.25, 0.2), (0.75, 0.2), (0.45, 0.85)]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def visit(browser):
    """Opens pages, and fails on any script error, dialog or request that leaves this machine."""
    contexts, trouble = [], []

    def open_page(url, prepare=lambda page: None, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.route(
            lambda address: not address.startswith(("http://127.0.0.1", "file:")),
            lambda route: (trouble.append(route.request.url), route.abort()),
        )
        prepare(page)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble


def label(page):
    return expect(page.locator("#verdict strong"))


def on_pad(page, points):
    expect(page.locator("#pad")).to_be_visible()
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]


def draw(page, points):
    first, *others = on_pad(page, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=8)
    page.mouse.up()


def hand_over(page, event, name, content):
    script = """([event, name, text]) => {
        const files = new DataTransfer();
        files.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
        const Kind = event === "drop" ? DragEvent : ClipboardEvent;
        document.dispatchEvent(new Kind(event, {dataTransfer: files, clipboardData: files}));
    }"""
    expect(page.locator("#description")).not_to_be_empty()
    page.evaluate(script, [event, name, base64.b64encode(content).decode()])


def test_drawing_changes_the_answer_and_explains_it(visit, server):
    page = visit(server.url)
    draw(page, [(0.6, 0.15), (0.55, 0.85)])
    label(page).to_have_text("1")
    draw(page, [(0.15, 0.15), (0.6, 0.15)])
    label(page).to_have_text("7")
    expect(page.locator("#top li")).to_have_count(5)
    expect(page.locator("#maps img")).to_have_count(2)
    expect(page.locator("#card")).to_contain_text("10,000 test examples")
    with page.expect_download() as download:
        page.get_by_text("Save as PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    page.get_by_text("Clear").click()
    expect(page.locator("#answer")).to_be_hidden()


def test_a_finger_on_a_phone_in_the_dark(visit, server):
    page = visit(
        server.url, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True, color_scheme="dark"
    )
    touch = page.context.new_cdp_session(page)
    for number, (x, y) in enumerate(on_pad(page, SEVEN)):
        touch.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if number else "touchStart", "touchPoints": [{"x": x, "y": y}]},
        )
        page.wait_for_timeout(60)
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    label(page).to_have_text("7")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 28)")


def test_by_keyboard_alone(visit, server):
    page = visit(server.url)
    expect(page.locator("#pad")).to_be_visible()
    for key in ["Tab"] * 4 + ["Space"] + ["ArrowRight"] * 6 + ["ArrowDown", "ArrowDown", "ArrowLeft"] * 5:
        page.keyboard.press(key)
    label(page).to_have_text("7")


def test_a_signal_is_plotted_with_its_beats(visit, server):
    page = visit(server.url)
    page.get_by_label("Model", exact=False).first.select_option("ecg")
    page.locator("#file").set_input_files(ROOT / "examples/ecg.csv")
    expect(page.locator("#counts")).to_contain_text("14 beats: 13 N, 1 V. Read at 250 Hz")
    page.locator("#scroller canvas").click(
        position={"x": page.locator("#scroller canvas").bounding_box()["width"] * 5.9 / 12, "y": 50}
    )
    expect(page.locator("#heat-caption")).to_contain_text("“V”")
    hand_over(page, "drop", "digit.png", DIGIT)
    expect(page.get_by_role("alert")).to_contain_text("this model takes signals")


def test_with_a_key_behind_a_prefix_and_with_markup_in_names(visit, tmp_path):
    put(
        tmp_path / "models/m.onnx",
        model_bytes(0, [MARKUP, "b"], calibration=Calibration(temperature=50, uncertain_below=0.9)),
    )
    with Server(tmp_path / "models", api_key="k", root_path="/prefix") as server:

        def strip_prefix(page):
            def forward(route):
                assert "/prefix/" in route.request.url
                route.continue_(url=route.request.url.replace("/prefix/", "/", 1))

            page.route("http://127.0.0.1*/**", forward)

        page = visit(f"{server.url}/prefix/", strip_prefix)
        expect(page.get_by_role("alert")).to_contain_text("send the API key")
        page.get_by_label("API key").fill("k")
        page.keyboard.press("Enter")
        name = f"it's $(touch pwned){MARKUP}.png"
        hand_over(page, "paste", name, DIGIT)
        label(page).to_have_text(MARKUP)
        expect(page.locator(".uncertain")).to_be_visible()
        expect(page.locator("#drop-text")).to_have_text(name)
        (tmp_path / name).write_bytes(DIGIT)
        command = "CNNSERVE_API_KEY=k; " + page.locator("#curl").text_content().replace("/prefix/", "/")
        assert b'"index":0' in subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True).stdout
        assert not (tmp_path / "pwned").exists()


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
