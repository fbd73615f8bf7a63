"""The .ts files of the UEA and UCR archives: `@` lines, then one series a line, with colons after its channels."""

import numpy as np

from cnnserve.errors import UsageError
from cnnserve.inputs.signal.channels import Signal
from cnnserve.inputs.tables.layout import content_lines
from cnnserve.inputs.tables.table import unpadded_length
from cnnserve_training.data.dataset import DataOptions, Part, label_text
from cnnserve_training.options import refuse_given


def read_ts(text: str, options: DataOptions) -> Part:
    refuse_given("a .ts file has no columns", label_column=options.label_column, group_column=options.group_column)
    settings: dict[str, list[str]] = {}
    series: list[Signal] = []
    labels = []
    for offset, line in content_lines(text):
        if "@data" not in settings:
            key, *words = line.casefold().split()
            settings[key] = words
            continue
        if not series:
            classes = _stated_classes(settings)
        *channels, label = line.strip().split(":")
        try:
            if not channels or (classes and label.strip().casefold() not in classes):
                raise UsageError(f"it ends in {label[-20:]!r}, which is not a label that @classLabel lists")
            if series and len(channels) != len(series[0].values):
                raise UsageError(f"it has {len(channels)} channels, but the first series has {len(series[0].values)}")
            series.append(_series(channels))
        except (UsageError, ValueError) as error:
            number = text.count("\n", 0, offset) + 1
            raise UsageError(f"line {number}: {str(error)[:200]}") from error
        labels.append(label_text(label))
    if not series:
        raise UsageError("it has no series after @data")
    return Part(series, labels)


def _stated_classes(settings: dict[str, list[str]]) -> list[str]:
    if settings.get("@timestamps") == ["true"]:
        raise UsageError("its samples have timestamps, which are not read: save it with `@timeStamps false`")
    if settings.get("@classlabel", [])[:1] != ["true"]:
        raise UsageError("it has no classes to learn: `@classLabel true` is missing")
    return settings["@classlabel"][1:]


def _series(channels: list[str]) -> Signal:
    samples = [np.array(channel.replace("?", "nan").split(","), np.float64) for channel in channels]
    if len({len(each) for each in samples}) > 1:
        raise UsageError("its channels differ in length")
    padded = np.stack(samples)
    values = padded[:, : unpadded_length(padded)]
    if not np.isfinite(values).all():
        raise UsageError("it has missing values before its end: fill them in")
    return Signal(values)
