"""Writes the sample files beside this script. All are synthetic."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

HERE = Path(__file__).parent


def digit() -> None:
    page = Image.new("L", (800, 800), 255)
    stroke = [(230, 220), (400, 205), (570, 200), (480, 370), (410, 520), (370, 650)]
    ImageDraw.Draw(page).line(stroke, fill=20, width=44, joint="curve")
    page.reduce(4).save(HERE / "digit.png", optimize=True)


def signal() -> None:
    np.savetxt(HERE / "signal.csv", np.random.default_rng(7).uniform(0, 20, 2048), "%.2f")


def ecg() -> None:
    """A steady rhythm with one early, wide beat, built from bell curves of (delay, width, height)."""
    times = np.arange(0, 12, 1 / 250)
    usual = [(-0.17, 0.025, 0.12), (-0.025, 0.008, -0.12), (0, 0.011, 1.1), (0.028, 0.01, -0.25), (0.27, 0.05, 0.28)]
    wide = [(0, 0.035, 1.5), (0.08, 0.03, -0.5), (0.28, 0.07, -0.55)]
    beats = [(0.6 + 0.8 * n - 0.3, wide) if n == 7 else (0.6 + 0.8 * n, usual) for n in range(14)]
    lead = sum(
        size * np.exp(-(((times - at - delay) / width) ** 2) / 2) for at, waves in beats for delay, width, size in waves
    )
    lead += np.random.default_rng(7).normal(0, 0.008, len(times))
    np.savetxt(HERE / "ecg.csv", np.column_stack([times, lead]), "%.3f", ",", header="time (s),lead (mV)", comments="")


if __name__ == "__main__":
    digit()
    signal()
    ecg()
