"""Small files that are large once decoded, and callers who send them all at once."""

import gzip
import io
import socket
import struct
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile


@cache
def png(side):
    """Transparent, and written a row at a time."""

    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    packer, row = zlib.compressobj(strategy=zlib.Z_RLE), bytes(1 + 4 * side)
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


@cache
def flac(samples):
    soundfile.write(file := io.BytesIO(), np.zeros(samples, np.int16), 16_000, format="FLAC")
    return file.getvalue()


@cache
def ragged_csv(cells):
    """Gzipped. Its last line has that many cells."""
    return gzip.compress(b"t,x\n" + b"".join(b"%d,1\n" % row for row in range(3000)) + b"10," * cells + b"1\n", 1)


def json_list(count):
    return b"[" + b"1," * (count - 1) + b"1]"


@dataclass
class Call:
    model: str
    body: bytes
    action: str = "predict"
    gzipped: bool = False
    stays: float | None = None  # seconds after which it hangs up, having read nothing

    def begin(self, port):
        path = f"/{'v2' if self.action == 'infer' else 'v1'}/models/{self.model}/{self.action}"
        headers = f"Host: x\r\nContent-Length: {len(self.body)}\r\n" + "Content-Encoding: gzip\r\n" * self.gzipped
        caller = socket.socket()
        caller.settimeout(120)
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
        caller.connect(("127.0.0.1", port))
        caller.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode())
        with suppress(ConnectionError):
            caller.sendall(self.body)
        return caller

    def status(self, port):
        with self.begin(port) as caller:
            if self.stays is None:
                return int(caller.recv(12)[9:])
            time.sleep(self.stays)
            return "left"


def all_at_once(port, calls):
    """A count of each status."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return Counter(pool.map(lambda call: call.status(port), calls))
