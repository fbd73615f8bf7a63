"""Compressed request bodies, inflated a step at a time so that the limits hold as they grow."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from cnnserve.errors import BadRequestError, UnsupportedFormatError

_STEP = 2**20
_EITHER_HEADER = zlib.MAX_WBITS | 32


def inflated(pieces: AsyncIterator[bytes], content_encoding: bytes) -> AsyncIterator[bytes]:
    if content_encoding.lower() in (b"", b"identity"):
        return pieces
    if content_encoding.lower() in (b"gzip", b"x-gzip", b"deflate"):
        return _inflate(pieces)
    raise UnsupportedFormatError("Content-Encoding must be gzip or deflate")


async def _inflate(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(_EITHER_HEADER)
    async for piece in pieces:
        while piece:
            if inflater.eof:  # gzip allows one member after another
                inflater = zlib.decompressobj(_EITHER_HEADER)
            try:
                yield inflater.decompress(piece, _STEP)
            except zlib.error as error:
                raise BadRequestError(f"the compressed body is corrupt: {error}") from error
            if piece := inflater.unconsumed_tail or inflater.unused_data:
                await asyncio.sleep(0)
    yield inflater.flush()
    if not inflater.eof:
        raise BadRequestError("the compressed body is truncated")
