"""POST /v1/models/{name}/predict and /explain."""

import io

import numpy as np
import orjson

from cnnserve.answers.answer import Answer, are_few
from cnnserve.answers.result import Fields
from cnnserve.effort import reserve
from cnnserve.errors import BadRequestError, TooLargeError
from cnnserve.explain.explanation import Explanation
from cnnserve.http.query import ExplainOptions
from cnnserve.http.replies import Reply
from cnnserve.http.request import Request
from cnnserve.http.uploads import Body, classify
from cnnserve.inputs.sources import Input
from cnnserve.serving.chunks import unpack
from cnnserve.serving.served_model import ServedModel

_MOST_EXPLAINED = 8


async def predict(request: Request) -> Reply:
    model = request.model
    body = Body(await request.read_body(), request.headers.get(b"content-type", b""), request.query.options)
    answers = await classify(request, body)
    if are_few(answers):
        return _predictions(model, answers)
    return await model.on_thread(_many_predictions, model, answers)


async def explain(request: Request) -> Reply:
    model, wanted = request.model, request.query.explain
    form = wanted.format or ("png" if request.headers.get(b"accept", b"").startswith(b"image/png") else "json")
    if form == "npy" and (model.classifier.kind.medium != "signal" or wanted.model_fields_set != {"format"}):
        raise BadRequestError("`format=npy` gives a whole signal, so it goes with no image, `window` or `label`")
    body = Body(await request.read_body(), request.headers.get(b"content-type", b""), request.query.options)
    request.watch_caller()
    return await request.claim.run(_explain, model, body, wanted, form)


async def _explain(model: ServedModel, body: Body, wanted: ExplainOptions, form: str) -> Reply:
    async with model.explaining:
        inputs = await model.on_thread(unpack, body, model.classifier.kind, model.limits)
        if len(inputs) > (most := _MOST_EXPLAINED if form == "json" else 1):
            raise TooLargeError(f"{len(inputs)} inputs are too many to explain at once: send at most {most}")
        if form == "npy":
            return Reply(await model.on_thread(_as_npy, model, inputs), content_type=b"application/octet-stream")
        explanations = [await model.explain(each, wanted.window, wanted.label) for each in inputs]
        if form == "png":
            return Reply(await model.on_thread(explanations[0].to_png), content_type=b"image/png")
        return await model.on_thread(_explanations, model, explanations)


def _as_npy(model: ServedModel, inputs: list[Input]) -> bytes:
    """Channels by samples, at the model's rate."""
    [prepared] = model.classifier.prepare(inputs, model.limits)
    samples = prepared.rows[:1][0] if prepared.whole is None else prepared.whole
    reserve(2 * samples.nbytes)
    np.save(file := io.BytesIO(), np.ascontiguousarray(samples, "<f4"))
    return file.getvalue()


def _predictions(model: ServedModel, answers: list[Answer]) -> Reply:
    results = []
    for answer in answers:
        results.append(answer.result().fields)
        model.meters.count_answer(answer)
    return _reply(model, results)


def _many_predictions(model: ServedModel, answers: list[Answer]) -> Reply:
    for answer in answers:
        model.meters.count_answer(answer)
    return _reply(model, [answer.to_json() for answer in answers])


def _explanations(model: ServedModel, explanations: list[Explanation]) -> Reply:
    return _reply(model, [each.to_json() for each in explanations])


def _reply(model: ServedModel, results: list[Fields] | list[orjson.Fragment]) -> Reply:
    return Reply(orjson.dumps({"model": model.name, "version": model.version, "results": results}))
