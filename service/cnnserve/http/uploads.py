"""The forms in which files reach a model, and their way through it."""

from dataclasses import dataclass
from functools import partial

from cnnserve.answers.answer import Answer
from cnnserve.http.multipart import read_multipart
from cnnserve.http.request import Request
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.options import Options
from cnnserve.inputs.sources import Input
from cnnserve.inputs.unpacking import unpack_file, unpack_files
from cnnserve.limits import Limits
from cnnserve.serving.chunks import Upload
from cnnserve.serving.shadow import labels_of

MOST_UNCLAIMED_BYTES = 2**16  # requests up to this are bounded by their count alone


@dataclass(slots=True)
class Body:
    """A file, a JSON document, or multipart files."""

    content: bytes
    content_type: bytes
    options: Options

    @property
    def size(self) -> int:
        return len(self.content)

    def inputs(self, kind: InputKind, limits: Limits) -> list[Input]:
        claims_multipart = self.content_type[:10].lower() == b"multipart/"
        if not (claims_multipart and (b"boundary=" in self.content_type or self.content.startswith(b"--"))):
            return unpack_file(kind, self.content, self.options, limits)
        files, fields = read_multipart(self.content, self.content_type, limits.max_items)
        return unpack_files(kind, files, self.options.updated(fields) if fields else self.options, limits)


@dataclass(slots=True)
class NamelessFiles:
    """The elements of a BYTES tensor."""

    contents: list[bytes]
    options: Options

    @property
    def size(self) -> int:
        return sum(map(len, self.contents))

    def inputs(self, kind: InputKind, limits: Limits) -> list[Input]:
        if len(self.contents) == 1:
            return unpack_file(kind, self.contents[0], self.options, limits)
        return unpack_files(kind, [("", content) for content in self.contents], self.options, limits)


async def classify(request: Request, upload: Upload) -> list[Answer]:
    model = request.model
    prepared = model.prepare_if_quick(upload)
    if prepared is None or not model.network.is_quick:
        request.watch_caller()
    if prepared is None:
        answers = await request.claim.run(model.classify, upload, None)
    else:
        if (size := upload.size + model.footprint.queued(prepared)) > MOST_UNCLAIMED_BYTES:
            request.claim.hold(size)
        answers = await model.classify(upload, prepared)
    if capture := request.capture:
        capture.offer(model, upload, answers)
    if request.shadow:
        on_disagreement = partial(capture.offer, model, upload, answers) if capture else None
        request.shadow.follow_upload(request.budget, upload, await labels_of(model, answers), on_disagreement)
    return answers
