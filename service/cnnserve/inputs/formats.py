"""Tells a file's format from its first bytes. Names and Content-Type headers are too often wrong."""

import re
from base64 import urlsafe_b64decode

_SIGNATURES = {
    "DICOM": rb".{128}DICM[\0-\x08]\0",  # first, since its preamble may be the start of any other format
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
    "OGG": rb"OggS\0",
    "MP3": rb"ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "EDF": rb"(?:0 {7}|\xffBIOSEMI).{160}\d\d\.\d\d\.\w\w\d\d\.\d\d\.\d\d",
    "XLS": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "ODS": rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet",
    "PDF": rb"%PDF",
    "SVG": rb"(?:<\?xml.{0,400}?)?<svg",
    "ZIP": rb"PK\x03\x04",
    "GZIP": rb"\x1f\x8b",
    "TEXT": rb"\xff\xfe|\xfe\xff|[^\x00-\x08\x0e-\x19]{1,256}\Z|[^\x00-\x08\x0e-\x19]{256}",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%s>%s)" % (name.encode(), rule) for name, rule in _SIGNATURES.items()), re.S)
_BASE64_START = re.compile(rb'\s{0,9}"?(?:data:[^,]{0,99},)?((?:[\w+/-]{4}){2,15})')

is_json = re.compile(b"(?!%s)%s" % (_SIGNATURES["DICOM"], _SIGNATURES["JSON"]), re.S).match

IMAGE_FORMATS = frozenset({"PNG", "JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM"})
AUDIO_FORMATS = frozenset({"WAV", "FLAC", "MP3", "OGG"})
SIGNAL_FORMATS = AUDIO_FORMATS | {"NPY", "TEXT"}
# Raw numbers are told from these by their first bytes. An MP3's mark is too short for that.
BINARY_FORMATS = IMAGE_FORMATS | (SIGNAL_FORMATS - {"TEXT", "MP3"})
_ZIP_INDEX_BYTES = 2**16


def format_of(data: bytes) -> str | None:
    found = _signed_as(data)
    if found == "ZIP" and b"xl/workbook." in data[-_ZIP_INDEX_BYTES:]:
        return "XLSX"
    return "BASE64" if found == "TEXT" and is_base64_file(data) else found


def is_base64_file(text: bytes) -> bool:
    """Whether it spells an image or a binary signal."""
    start = _BASE64_START.match(text)
    return start is not None and _signed_as(urlsafe_b64decode(start[1])) in BINARY_FORMATS | AUDIO_FORMATS


def _signed_as(data: bytes) -> str | None:
    return match.lastgroup if (match := _SIGNATURE.match(data)) else None
