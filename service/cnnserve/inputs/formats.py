"""Tells a file's format from its first bytes. Names and Content-Type headers are too often wrong."""

import re

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JSON": rb"(?:\xef\xbb\xbf)?\s{0,999}(?:\{|\[\s{0,999}[-\d\[\]N])",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "PPM": rb"P[1-6]\s{1,99}(?:#[^\n]{0,999}\n\s{0,99}){0,99}\d{1,9}\s{1,99}[\d#]",
    "NPY": rb"\x93NUMPY",
    "WAV": rb"(?:RIF[FX]|RF64)....WAVE",
    "FLAC": rb"fLaC",
    "PDF": rb"%PDF",
    "SVG": rb"(?:<\?xml.{0,400}?)?<svg",
    "ZIP": rb"PK\x03\x04",
    "GZIP": rb"\x1f\x8b",
    "TEXT": rb"\xff\xfe|\xfe\xff|[^\x00-\x08\x0e-\x19]{1,256}\Z|[^\x00-\x08\x0e-\x19]{256}",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%s>%s)" % (name.encode(), rule) for name, rule in _SIGNATURES.items()), re.S)

is_json = re.compile(_SIGNATURES["JSON"]).match

IMAGE_FORMATS = frozenset({"PNG", "JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM"})
SIGNAL_FORMATS = frozenset({"NPY", "WAV", "FLAC", "TEXT"})
BINARY_FORMATS = IMAGE_FORMATS | (SIGNAL_FORMATS - {"TEXT"})


def format_of(data: bytes) -> str | None:
    return match.lastgroup if (match := _SIGNATURE.match(data)) else None
