"""POST /v1/models/{name}/predict and /explain."""

import orjson

from cnnserve.answers.answer import Answer, are_few
from cnnserve.answers.result import Fields
from cnnserve.errors import TooLargeError
from cnnserve.explain.explanation import Explanation
from cnnserve.http.replies import Reply
from cnnserve.http.request import Request
from cnnserve.http.uploads import Body, classify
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
    as_png = wanted.format == "png" if wanted.format else request.headers.get(b"accept", b"").startswith(b"image/png")
    body = Body(await request.read_body(), request.headers.get(b"content-type", b""), request.query.options)
    request.watch_caller()
    return await request.claim.run(_explain, model, body, wanted.window, wanted.label, as_png)


async def _explain(model: ServedModel, body: Body, window: int | None, label: str | None, as_png: bool) -> Reply:
    async with model.explaining:
        inputs = await model.on_thread(unpack, body, model.classifier.kind, model.limits)
        if len(inputs) > (most := 1 if as_png else _MOST_EXPLAINED):
            raise TooLargeError(f"{len(inputs)} inputs are too many to explain at once: send at most {most}")
        explanations = [await model.explain(each, window, label) for each in inputs]
        if as_png:
            return Reply(await model.on_thread(explanations[0].to_png), content_type=b"image/png")
        return await model.on_thread(_explanations, model, explanations)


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
