import base64
import io
import json
import struct
import zlib

import numpy as np
import pic_scale
import pillow_heif
import pytest
from PIL import Image, ImageCms

from cnnserve.errors import BadInputError, TooLargeError, UnsupportedFormatError
from cnnserve.inputs.image.decoded import DecodedImage
from cnnserve.limits import Limits
from tests.support.handwriting import encoded
from tests.support.models import image_spec, prepared

COLOURS = np.array([[[220, 30, 30], [30, 200, 40]], [[40, 50, 220], [230, 220, 60]]], np.uint8)
QUARTERS = COLOURS.repeat(48, 0).repeat(64, 1)
# What a camera stores for each EXIF value, given the upright picture.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def save(pixels, format, **options):
    image = Image.fromarray(np.ascontiguousarray(pixels)) if isinstance(pixels, np.ndarray) else pixels
    if format != "HEIF":
        return encoded(image, format, **options)
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=95, **options)
    return file.getvalue()


def seen(content, **spec):
    return prepared(image_spec(**spec), content).rows[0].transpose(1, 2, 0).astype(int)


def quarters(content, **spec):
    return seen(content, **spec)[3::9, 3::9]


def png(width, height, depth, colour_type, rows, *chunks):
    head = (b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    parts = [head, *chunks, (b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))), (b"IEND", b"")]
    framed = (len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4) for name, body in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


FORMATS = ["PNG", "JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM"]


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_picture(format):
    assert np.abs(quarters(save(QUARTERS, format)) - COLOURS).max() <= 6


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_never_half_a_picture(format):
    whole = save(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8), format)
    for share in (0.1, 0.5, 0.95):
        with pytest.raises(BadInputError, match="truncated or corrupt"):
            seen(whole[: int(len(whole) * share)])


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_hole_in_the_middle_is_corruption(format):
    whole = save(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8), format)
    with pytest.raises(BadInputError, match="corrupt"):
        seen(whole[: len(whole) // 2] + whole[-200:])


def test_a_flipped_bit_in_a_png_is_corruption():
    content = bytearray(save(QUARTERS, "PNG", compress_level=0))
    content[500] ^= 1
    with pytest.raises(BadInputError, match="checksum"):
        seen(bytes(content))


def test_harmless_jpeg_oddities_are_read():
    whole = save(QUARTERS, "JPEG")
    for content in (
        whole + b"trailing video",
        whole[:-2] + bytes(100) + whole[-2:],
        whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    ):
        assert np.abs(quarters(content) - COLOURS).max() <= 6


@pytest.mark.parametrize(
    "content",
    [
        save(QUARTERS, "JPEG", progressive=True),
        save(Image.fromarray(QUARTERS).convert("CMYK"), "JPEG"),
        save(Image.fromarray(QUARTERS).convert("CMYK"), "TIFF"),
        save(Image.fromarray(QUARTERS).quantize(4), "PNG"),
        *(
            save(QUARTERS, each, save_all=True, append_images=[Image.new("RGB", (128, 96))])
            for each in ("MPO", "GIF", "WEBP", "PNG", "TIFF")
        ),
    ],
    ids=["progressive", "cmyk-jpeg", "cmyk-tiff", "palette", "multi-picture", "gif", "webp", "apng", "pages"],
)
def test_variants_and_first_frames(content):
    assert np.abs(quarters(content) - COLOURS).max() <= 6


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_orientation_is_applied_exactly_once(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = save(STORED[orientation](QUARTERS), format, exif=exif.tobytes())
    assert np.abs(quarters(content) - COLOURS).max() <= 8


def test_unreadable_exif_leaves_the_picture_as_it_is():
    assert np.abs(quarters(save(QUARTERS, "JPEG", exif=b"Exif\0\0nonsense")) - COLOURS).max() <= 6


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled(format):
    assert (seen(save(np.full((20, 20), 100 * 257, np.uint16), format)) == 100).all()


def test_float_pixels_need_a_known_range():
    assert (seen(save(np.full((20, 20), 0.4, np.float32), "TIFF")) == 102).all()
    with pytest.raises(BadInputError, match="black and white are unknown"):
        seen(save(np.full((20, 20), -3, np.float32), "TIFF"))


def test_one_bit():
    assert (quarters(save(QUARTERS[..., 0] > 128, "PNG"))[..., 0] == [[255, 0], [0, 255]]).all()


@pytest.mark.parametrize(
    "content",
    [
        save(np.zeros((8, 8, 4), np.uint8), "PNG"),
        save(np.zeros((8, 8, 2), np.uint8), "PNG"),
        save(np.zeros((8, 8, 4), np.uint8), "WEBP", lossless=True),
        save(Image.new("P", (8, 8)), "GIF", transparency=0),
        png(1, 1, 8, 3, [b"\0"], (b"PLTE", b"\1\2\3"), (b"tRNS", b"\0")),
        png(1, 1, 8, 2, [b"\1\2\3"], (b"tRNS", b"\0\1\0\2\0\3")),
        png(1, 1, 16, 2, [b"\1\1\2\2\3\3"], (b"tRNS", b"\1\1\2\2\3\3")),
        png(1, 1, 16, 0, [b"\x12\x34"], (b"tRNS", b"\x12\x34")),
        png(1, 1, 4, 0, [b"\x30"], (b"tRNS", b"\0\3")),
        png(1, 1, 1, 0, [b"\x80"], (b"tRNS", b"\0\1")),
    ],
    ids=["rgba", "grey-alpha", "webp", "gif", "palette", "key", "key-16", "grey-key-16", "grey-key-4", "grey-key-1"],
)
def test_transparency_shows_the_cards_background(content):
    assert (seen(content, background=77) == 77).all()


def test_half_transparency_blends():
    assert (seen(save(np.full((8, 8, 4), (0, 0, 0, 128), np.uint8), "PNG")) == 127).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_colour_profiles_are_converted(format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    assert np.abs(quarters(save(QUARTERS[..., ::-1], format, icc_profile=red_is_blue)) - COLOURS).max() <= 6


def test_grey_and_colour_go_into_either_model():
    assert (seen(save(np.full((9, 9), 90, np.uint8), "JPEG")) == 90).all()
    assert np.abs(quarters(save(QUARTERS, "PNG"), channels=1)[..., 0] - COLOURS @ [0.299, 0.587, 0.114]).max() <= 1


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(500, 375), (90, 333), (20, 24), (1500, 1000)])
def test_resizing_matches_torchvision(interpolation, size):
    from torchvision import transforms

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)).resize(size)
    resize = transforms.Resize(int(56 / 0.875), transforms.InterpolationMode(interpolation))
    expected = np.asarray(transforms.CenterCrop(56)(resize(image)))
    found = seen(save(image, "BMP"), side=56, framing="crop", crop_share=0.875, interpolation=interpolation)
    assert np.abs(found - expected).mean() < 1


def test_resizing_is_antialiased():
    checks = (np.indices((333, 333)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert np.abs(seen(save(checks, "PNG")) - 128).max() <= 3


def test_a_long_strip_is_not_enlarged_whole():
    assert seen(save(np.zeros((1, 60_000), np.uint8), "PNG"), side=224, framing="crop").shape == (224, 224, 3)


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text,
        lambda text: "data:image/png;base64," + text,
        lambda text: "\r\n".join(text[at : at + 76] for at in range(0, len(text), 76)),
        lambda text: text.rstrip("="),
        lambda text: text.replace("+", "-").replace("/", "_"),
    ],
)
def test_base64_as_people_send_it(spell):
    content = save(QUARTERS, "JPEG")
    content += bytes(1 + -len(content) % 3)
    assert (seen(json.dumps({"image": spell(base64.b64encode(content).decode())}).encode()) == seen(content)).all()


@pytest.mark.parametrize("format", ["ICO", "TGA", "PCX", "EPS", "JPEG2000", "PDF"])
def test_other_formats_are_not_opened(format):
    with pytest.raises(UnsupportedFormatError):
        seen(save(QUARTERS, format))


def test_pixels_are_counted_before_decoding():
    with pytest.raises(TooLargeError, match="max_pixels"):
        seen(png(50_000, 50_000, 8, 0, [b"\0"]))


def test_a_large_jpeg_counts_at_the_size_that_it_is_decoded_to():
    large, limits = Image.fromarray(QUARTERS).resize((2000, 2000), Image.Resampling.NEAREST), Limits(max_pixels=100_000)
    found = prepared(image_spec(), save(large, "JPEG"), limits).rows[0].transpose(1, 2, 0).astype(int)
    assert np.abs(found[3::9, 3::9] - COLOURS).max() <= 6
    with pytest.raises(TooLargeError):
        prepared(image_spec(), save(large, "JPEG", progressive=True), limits)


def test_public_images_all_open_and_sixteen_bit_ones_are_not_white(data):
    files = [each for each in (data / "formats").rglob("*.*") if each.suffix not in (".wav", ".LICENSE", ".md", ".txt")]
    assert len(files) > 200
    for file in files:
        pixels = seen(file.read_bytes(), side=32)
        assert "16" not in file.name or pixels.mean() < 240, file


def test_public_orientation_examples_agree(data):
    first, *others = (
        seen(file.read_bytes(), side=32) for file in sorted((data / "formats/exif-orientation").glob("*.jpg"))
    )
    assert len(others) == 7
    assert all(np.abs(each - first).mean() < 2 for each in others)


def test_the_heic_decoder_is_past_its_known_flaws():
    assert tuple(map(int, pillow_heif.libheif_version().split("."))) >= (1, 23, 7)


@pytest.mark.parametrize(("size", "kept"), [((400, 100), np.s_[:, 12:20, :]), ((5, 10), np.s_[:, :, 8:24])])
def test_padding_keeps_the_whole_picture_and_its_shape(size, kept):
    spec = image_spec(channels=3, height=32, width=32, framing="pad", mean=(0.2, 0.4, 0.6), std=(1, 1, 1))
    expected = np.empty((3, 32, 32), np.uint8)
    expected.T[:], expected[kept] = (51, 102, 153), 255
    np.testing.assert_array_equal(
        prepared(spec, save(np.full((*size[::-1], 3), 255, np.uint8), "PNG")).rows[0], expected
    )


@pytest.mark.parametrize("shape", [(50, 70), (50, 70, 3), (50, 70, 4)], ids=str)
def test_a_decoders_pixels_act_as_pillows_own(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for use in (
        lambda image: pic_scale.resize(image, (20, 30), pic_scale.Resampling.BICUBIC),
        lambda image: image.crop((3, 4, 20, 30)),
        lambda image: image.paste(0, (0, 0, 9, 9)) or image,
    ):
        ours, own = use(DecodedImage(pixels)), use(Image.fromarray(pixels.copy()))
        assert (ours.mode, ours.size, ours.tobytes()) == (own.mode, own.size, own.tobytes())
    assert pixels[:9, :9].any()
