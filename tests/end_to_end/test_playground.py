"""The playground, in real Chromium."""

import io
import re
import subprocess

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from cnnserve.card import Calibration
from tests.support.browser import MARKUP, choose, draw, hand_over, hold, label, on_pad, wait_until
from tests.support.commands import run
from tests.support.datasets import tone
from tests.support.handwriting import encoded
from tests.support.models import model_bytes, put, signal_spec
from tests.support.server import DIGIT, ECG, ROOT, Server, behind_nginx
from tests.support.signal_files import audio, npy

SEVEN = [(0.25, 0.2), (0.75, 0.2), (0.45, 0.85)]
NOISE = encoded(Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)), "PNG")
LEAD = np.loadtxt(io.BytesIO(ECG), delimiter=",", skiprows=1)[:, 1]


def text(page, selector):
    return expect(page.locator(selector))


def pixels(page, canvas):
    return page.locator(canvas).evaluate("(canvas) => canvas.toDataURL()")


def run_copied(page, folder=None):
    page.locator("#copy").click()
    text(page, "#copy").to_have_text("Copied")
    command = "CNNSERVE_API_KEY=k; " + page.evaluate("navigator.clipboard.readText()")
    return subprocess.run(["sh"], input=command, cwd=folder, capture_output=True, text=True).stdout


def test_drawing_changes_the_answer_and_explains_it(visit, server):
    page = visit(server.url, permissions=["clipboard-read"])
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
    assert '"results":[{"label":"7"' in run_copied(page)
    page.get_by_text("Clear").click()
    text(page, "#answer").to_be_hidden()
    hand_over(page, "paste", "image.png", encoded(Image.new("L", (90, 90), 255), "PNG"))
    text(page, "#verdict").to_have_text("No answer: the picture is blank.")


def test_a_finger_on_a_phone_in_the_dark(visit, server):
    page = visit(
        server.url, viewport={"width": 320, "height": 568}, has_touch=True, is_mobile=True, color_scheme="dark"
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
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    pad, verdict = (page.locator(each).bounding_box() for each in ("#pad", "#verdict"))
    assert 0 < pad["y"] < pad["y"] + pad["height"] < verdict["y"] < verdict["y"] + verdict["height"] < 568
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 28)")


def test_by_keyboard_alone(visit, server):
    page = visit(server.url)
    expect(page.locator("#pad")).to_be_visible()
    for key in ["Tab"] * 4 + ["Space"] + ["ArrowRight"] * 6 + ["ArrowDown", "ArrowDown", "ArrowLeft"] * 5:
        page.keyboard.press(key)
    label(page).to_have_text("7")


def test_an_earlier_inputs_pictures_never_show_under_a_new_answer(visit, server):
    page = visit(server.url)
    choose(page, "cifar10")
    hand_over(page, "drop", "noise.png", NOISE)
    text(page, "#doubt").to_contain_text("unlike anything that the model learned from")
    text(page, "#seen").to_be_visible()
    held = hold(page, "**/explain*")
    choose(page, "mnist")
    text(page, "#drop-text").to_have_text("Drop, paste or choose an image")
    hand_over(page, "drop", "digit.png", DIGIT)
    label(page).to_have_text("7")
    text(page, "#why-status").to_have_text("Working out why…")
    text(page, "#seen").to_be_hidden()
    text(page, "#doubt").to_be_hidden()

    wait_until(page, lambda: held)
    held[0].fulfill(status=502, body="<html>")
    text(page, "#why-status").to_contain_text("the server did not answer (HTTP 502)", ignore_case=True)
    label(page).to_have_text("7")
    page.locator("#why-again").click()
    wait_until(page, lambda: len(held) == 2)
    draw(page, [(0.6, 0.15), (0.55, 0.85)])  # while that one hangs
    label(page).to_have_text("1")


def test_a_slow_request_shows_and_does_not_land_on_another_model(visit, server):
    page = visit(server.url)
    held = hold(page, "**/predict*")
    hand_over(page, "drop", "ecg.csv", ECG)
    text(page, "#status").to_contain_text("ecg.csv…")
    wait_until(page, lambda: held)
    choose(page, "cifar10")
    held[0].continue_()
    page.wait_for_timeout(300)
    text(page, "#headline").to_have_text("Choose a file to see the answer.", use_inner_text=True)


def test_a_request_that_hangs_ends_and_can_be_tried_again(visit, server):
    page = visit(server.url, lambda page: page.clock.install())
    held = hold(page, "**/predict*")
    hand_over(page, "drop", "digit.png", DIGIT)
    wait_until(page, lambda: held)
    page.clock.fast_forward(61_000)
    text(page, "#error").to_have_text("The server has said nothing for 60 s.")
    page.locator("#again").click()
    wait_until(page, lambda: len(held) == 2)
    held[1].continue_()
    label(page).to_have_text("7")
    text(page, "#error").to_be_hidden()


def test_an_error_leaves_the_pad_where_it_is_and_goes_with_its_cause(visit, server):
    page = visit(server.url)
    corner = on_pad(page, [(0, 0)])
    page.route("**/predict*", lambda route: route.abort())
    draw(page, SEVEN[:2])
    text(page, "#error").to_contain_text("cannot be reached")
    assert on_pad(page, [(0, 0)]) == corner
    page.unroute("**/predict*")
    hand_over(page, "drop", "ecg.csv", ECG)
    text(page, "#error").to_contain_text("This model takes images")
    draw(page, SEVEN)
    label(page).to_have_text("7")
    text(page, "#error").to_be_hidden()
    text(page, "#drop-text").not_to_contain_text("ecg.csv")


def test_options_fit_the_model_and_belong_to_one_file(visit, server):
    page = visit(server.url)
    choose(page, "ecg")
    hand_over(page, "drop", "bare.npy", npy(LEAD))
    text(page, "#error").to_contain_text("give the sample rate")
    expect(page.get_by_label("Hop")).to_be_hidden()
    page.get_by_label("Sample rate").fill("200")
    page.get_by_text("Apply").click()
    text(page, "#length").to_contain_text("read at 200 Hz")
    table = f"time (s),V5,{MARKUP}\n" + "".join(f"{at / 250},0,{value}\n" for at, value in enumerate(LEAD))
    hand_over(page, "drop", "leads.csv", table.encode())
    text(page, "#error").to_contain_text("This file has 2 columns")
    page.locator("#columns select").select_option(label=MARKUP)
    text(page, "#length").to_have_text("14 beats in 12 s, read at 250 Hz.")
    text(page, "#curl").to_contain_text("predict?column=2'")


def test_finding_and_looking_at_a_long_signals_odd_beats(visit, server):
    page = visit(server.url)
    choose(page, "ecg")
    values = np.concatenate([np.tile(LEAD, 25), np.zeros(5000), np.tile(LEAD, 25)])
    table = "time (s),lead\n" + "".join(f"{at / 250},{value}\n" for at, value in enumerate(values))
    result = server.result("ecg", table.encode())
    odd = [number for number, window in enumerate(result["windows"], start=1) if window["label"] == "V"]
    hand_over(page, "drop", "long.csv", table.encode())
    label(page).to_contain_text(f"V: {result['beat_counts']['V']} beats")
    text(page, "#counts").to_contain_text("unreadable: 1 stretch")
    text(page, "#selection").to_have_text(re.compile(rf"Beat {odd[0]}, at 5\.\d+ s: V at .*Before it: N, .* earlier"))
    text(page, "#heat-caption").to_contain_text("“V”")
    for way, number in (("Next", odd[1]), ("Previous", odd[0]), ("Previous", odd[-1])):
        page.get_by_label(f"{way}: V").click()
        text(page, "#window").to_have_value(str(number))
    page.get_by_label("Next: unreadable").click()
    text(page, "#selection").to_have_text(re.compile(r"The stretch from 4:59\.\d+ to 5:20\.\d+: unreadable\."))
    text(page, "#explanation").to_be_hidden()

    page.get_by_text("Show all").click()
    text(page, "#detail").to_have_attribute("aria-label", re.compile(r"from 0\.00 s to 10:20\.00"))
    page.locator("#detail").click(position={"x": page.locator("#detail").bounding_box()["width"] * 0.25, "y": 90})
    text(page, "#selection").to_contain_text("at 2:3")
    page.locator("#window").fill("99999")
    page.keyboard.press("Enter")
    text(page, "#window-problem").to_have_text(f"Choose a beat from 1 to {len(result['windows'])}.")
    text(page, "#selection").to_contain_text("at 2:3")

    text(page, "#samples-status").to_be_hidden()
    text(page, "#seen").to_be_visible()
    in_light = {each: pixels(page, each) for each in ("#overview", "#detail", "#seen")}
    page.emulate_media(color_scheme="dark")
    wait_until(page, lambda: all(pixels(page, each) != before for each, before in in_light.items()))


def test_new_models_appear_and_the_choice_outlasts_a_reload(visit, tmp_path):
    put(tmp_path / "first.onnx", model_bytes(0))
    with Server(tmp_path) as server:
        page = visit(server.url, lambda page: page.clock.install())

        def listed(check):
            wait_until(page, lambda: page.clock.run_for(4000) or check())

        hand_over(page, "drop", "digit.png", DIGIT)
        label(page).to_have_text("a")
        put(tmp_path / "first.onnx", model_bytes(1, thresholds=[0.3, 0.3]))
        put(tmp_path / "second.onnx", model_bytes(1, ["1", "2"], signal_spec()))
        listed(
            lambda: (
                page.locator("#model option").count() == 2
                and "a, b" in page.locator("#verdict").text_content().replace("b, a", "a, b")
            )
        )
        choose(page, "second")
        page.reload()
        text(page, "#model").to_have_value("second")
        hand_over(page, "drop", "wave.npy", npy(np.sin(np.arange(9 * 64))))
        text(page, "#counts").to_contain_text("class 2: 9 windows")
        expect(page.get_by_label("Sample rate")).to_be_hidden()


def test_a_sound_has_its_spectrogram(visit, tmp_path):
    random, classes = np.random.default_rng(0), np.arange(40) % 2
    np.savez(tmp_path / "tones", x=[tone(random, each, 1024) for each in classes], y=classes)
    (tmp_path / "tones.toml").write_text(
        'layers = [{ type = "spectrogram", frame = 64, bands = 16 }, { type = "conv", channels = 4, kernel = 3 }, '
        '{ type = "dense" }]\n[input]\nkind = "signal"\nlength = 1024\n'
        "[training]\nepochs = 3\nbatch_size = 8\nlearning_rate = 0.01"
    )
    run("train", tmp_path / "tones.toml", "--data", tmp_path / "tones.npz", "--out", tmp_path / "tones.onnx")
    with Server(tmp_path / "tones.onnx") as server:
        page = visit(server.url)
        hand_over(page, "drop", "low.wav", audio(tone(random, False, 1024) / 2))
        text(page, "#spectrogram img").to_be_visible()
        shown = Image.open(io.BytesIO(page.locator("#spectrogram img").screenshot())).convert("L")
    assert np.asarray(shown)[2:-2].mean(axis=1).argmax() > 0.8 * shown.height  # its edges have the page's colour


def test_with_a_key_behind_nginx_and_with_markup_in_names(visit, tmp_path):
    unsure = Calibration(temperature=50, uncertain_below=0.9)
    put(tmp_path / "models/m.onnx", model_bytes(0, [MARKUP, "b"], calibration=unsure))
    with (
        Server(tmp_path / "models", api_key="k", root_path="/classify") as server,
        behind_nginx(tmp_path, server.port, server.port) as url,
    ):
        page = visit(url, permissions=["clipboard-read"])
        for prompt, key in (("needs an API key", "ключ"), ("That key is wrong", "k")):
            text(page, "#key-prompt").to_contain_text(prompt)
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        name = f"it's $(touch pwned){MARKUP}.png"
        hand_over(page, "drop", name, DIGIT)
        label(page).to_have_text(MARKUP)
        text(page, "#key-form").to_be_hidden()
        text(page, "#doubt").to_contain_text("unsure")
        text(page, "#drop-text").to_have_text(name)
        (tmp_path / name).write_bytes(DIGIT)
        assert '"index":0' in run_copied(page, tmp_path)
        assert not (tmp_path / "pwned").exists()
        hand_over(page, "paste", "image.png", (ROOT / "docs/playground.png").read_bytes())
        text(page, "#curl").to_contain_text("base64")
        assert '"index":0' in run_copied(page, tmp_path)
