"""The inputs of one request or file, with the names by which errors refer to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cnnserve.card import InputSpec
from cnnserve.errors import CnnserveError, about
from cnnserve.files import visible_files
from cnnserve.inputs.formats import is_json
from cnnserve.inputs.json_items import read_json_items
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepare import Source, most_values, prepare, read_file
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.recordings import is_companion, is_recording
from cnnserve.limits import Limits, require_within


@dataclass(slots=True)
class Inputs:
    items: Sequence[Source]
    options: Options
    names: Sequence[str] = ()
    own_options: Sequence[Options] = ()  # for each item, where an uploaded JSON file states its own rate

    def naming(self, index: int, error: CnnserveError) -> CnnserveError:
        name = self.names[index] if self.names else ""
        if len(self.items) == 1 and not name:
            return type(error)(str(error))  # raised from itself, it would keep the input alive in a cycle
        return about(f"item {index}" + (f" ({name[:100]})" if name else ""), error)


def split_file(spec: InputSpec, data: bytes, options: Options, limits: Limits) -> Inputs:
    """A JSON document may hold several inputs, and options. Any other file is one input."""
    if not is_json(data):
        return Inputs([data], options)
    return Inputs(*read_json_items(data, options, limits.max_items, most_values(spec, limits)))


def split_files(spec: InputSpec, files: list[tuple[str, bytes]], options: Options, limits: Limits) -> Inputs:
    items: list[Source] = []
    names, own_options = [], []
    for name, content in files:
        try:
            found = split_file(spec, content, options, limits)
        except CnnserveError as error:
            raise about(name[:100] or f"item {len(items)}", error) from error
        items += found.items
        names += [name] * len(found.items)
        own_options += [found.options] * len(found.items)
        require_within(len(items), limits.max_items, "items", "max_items")
    return Inputs(items, options, names, own_options)


def prepared_items(spec: InputSpec, inputs: Inputs, limits: Limits) -> Iterator[Prepared]:
    windows = 0
    for index, item in enumerate(inputs.items):
        try:
            prepared = prepare(spec, item, inputs.own_options[index] if inputs.own_options else inputs.options, limits)
        except CnnserveError as error:
            raise inputs.naming(index, error) from error
        require_within(windows := windows + len(prepared.rows), limits.max_windows, "windows", "hop or max_windows")
        yield prepared


def files_under(paths: list[Path]) -> Iterator[str]:
    for path in paths:
        yield from (each for each in visible_files(path) if not is_companion(each)) if path.is_dir() else [str(path)]


def prepare_file(spec: InputSpec, path: str | Path, options: Options, limits: Limits) -> list[Prepared]:
    inputs = Inputs([Path(path)], options) if is_recording(path) else split_file(spec, read_file(path), options, limits)
    return list(prepared_items(spec, inputs, limits))
