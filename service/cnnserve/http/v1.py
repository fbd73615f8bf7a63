"""POST /v1/models/{name}/predict and /explain."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import orjson

from cnnserve.api.call import Call
from cnnserve.card import Floats, InputSpec
from cnnserve.errors import BadRequestError, CallerLeftError, TooLargeError
from cnnserve.explain.explanation import explain
from cnnserve.explain.picture import as_json, as_png
from cnnserve.http.multipart import read_multipart
from cnnserve.http.replies import Reply
from cnnserve.inputs.items import Inputs, prepared_items, split_file, split_files
from cnnserve.inputs.options import DEFAULT_OPTIONS, Options
from cnnserve.limits import Limits
from cnnserve.runtime.predictor import Outcome, Predictor
from cnnserve.runtime.shadow import shadow_files

_MOST_EXPLAINED = 8


def predict_with(query: dict[str, str]) -> Callable[[Call], Awaitable[Reply]]:
    return partial(_predict, DEFAULT_OPTIONS.updated(query))


def explain_with(query: dict[str, str]) -> Callable[[Call], Awaitable[Reply]]:
    if query.get("format", "json") not in ("json", "png"):
        raise BadRequestError("format must be json or png")
    window = query.get("window")
    if window is not None and not (window.isdecimal() and len(window) < 10):
        raise BadRequestError("window must be a window's number, counting from 0")
    return partial(
        _explain, DEFAULT_OPTIONS.updated(query), query.get("format"), None if window is None else int(window)
    )


async def _predict(options: Options, call: Call) -> Reply:
    predictor = call.loaded.predictor
    unpack = partial(_unpack, call.body, call.headers, options)
    body, outcome = await predictor.classify(unpack, len(call.body), partial(_answer, predictor), call.watch_caller)
    if call.shadow:
        shadow_files(call.shadow, unpack, len(call.body), outcome)
    return Reply(body)


def _answer(predictor: Predictor, outcome: Outcome) -> tuple[bytes, Outcome]:
    results = predictor.counted(outcome)
    return orjson.dumps({"model": predictor.name, "version": predictor.version, "results": results}), outcome


def _unpack(body: bytes, headers: dict[bytes, bytes], options: Options, spec: InputSpec, limits: Limits) -> Inputs:
    content_type = headers.get(b"content-type", b"")
    if content_type[:10].lower() != b"multipart/" or not (body.startswith(b"--") or b"boundary=" in content_type):
        return split_file(spec, body, options, limits)
    files, fields = read_multipart(body, content_type, limits.max_items)
    return split_files(spec, files, options.updated(fields) if fields else options, limits)


async def _explain(options: Options, wanted: str | None, window: int | None, call: Call) -> Reply:
    predictor, body = call.loaded.predictor, call.body
    spec = predictor.model.require_card().input
    png = wanted == "png" or (wanted is None and call.headers.get(b"accept", b"").startswith(b"image/png"))
    call.watch_caller()
    loop = asyncio.get_running_loop()

    def work() -> Reply:
        inputs = _unpack(body, call.headers, options, spec, predictor.limits)
        if len(inputs.items) > (most := 1 if png else _MOST_EXPLAINED):
            raise TooLargeError(f"{len(inputs.items)} inputs are too many to explain at once: send at most {most}")
        found = [
            explain(predictor.model, run, each, inputs.options.top_k, window)
            for each in prepared_items(spec, inputs, predictor.limits)
        ]
        if png:
            return Reply(as_png(spec, found[0]), content_type=b"image/png")
        answer = {
            "model": predictor.name,
            "version": predictor.version,
            "results": [as_json(spec, each) for each in found],
        }
        return Reply(orjson.dumps(answer))

    def run(tensor: Floats) -> Floats:
        if call.aborted:
            raise CallerLeftError("the caller hung up")  # a new one: the call's own would form a cycle with this frame
        return asyncio.run_coroutine_threadsafe(predictor.run(tensor), loop).result()[0]

    # One at a time, through the model's own queue: predictions get a turn between any two of its batches.
    async with predictor.explaining:
        return await asyncio.to_thread(work)
