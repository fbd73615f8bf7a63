"""A real browser, and what a person does in the playground."""

import base64
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.server import program

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@contextmanager
def pages_of(browser):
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


def choose(page, model):
    page.locator("#model").select_option(model)


def hold(page, pattern):
    """Requests to it hang, until a test lets one go on from the list that this returns."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def wait_until(page, check):
    for _ in range(600):
        if check():
            return
        page.wait_for_timeout(50)
    raise AssertionError("it never came true")
