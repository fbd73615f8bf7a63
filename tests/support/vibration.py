"""Synthetic vibration of a motor's bearing: a stand-in for recordings, of which none are at hand."""

import numpy as np

RATE = 12_000
# Knocks for each turn of the shaft, and the resonance that they ring.
FAULTS = {"normal": None, "outer": (3.58, 3400), "inner": (5.42, 2900), "ball": (4.71, 3150)}


def vibration(fault, load, random, seconds=10):
    """More load slows the shaft, shifts the resonance and changes the level."""
    times, turns = np.arange(RATE * seconds) / RATE, (1797 - 22 * load) / 60
    hum = sum(np.sin(2 * np.pi * (order * turns * times + random.random())) / order for order in (1, 2, 3, 7, 35))
    signal = 0.04 * hum + 0.05 * random.standard_normal(len(times))
    if FAULTS[fault]:
        knocks, resonance = FAULTS[fault]
        moments = np.cumsum(random.normal(1, 0.02, int(seconds * knocks * turns) - 9)) / (knocks * turns)
        impulses = np.zeros(len(times))
        impulses[(moments * RATE).astype(int)] = random.uniform(0.3, 1, len(moments))
        ring = np.exp(-700 * times[:120]) * np.sin(2 * np.pi * resonance * (1 + 0.01 * load) * times[:120])
        signal += random.uniform(0.15, 0.3) * np.convolve(impulses, ring)[: len(times)]
    return (signal * (1 + 0.15 * load)).astype(np.float32)
