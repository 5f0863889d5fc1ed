import io

import numpy as np
import pytest
from PIL import Image
from support import evaluate, loaded

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files import images
from lm_eval_claimtasks.files.images import Picture

GREYS = np.kron([[0, 85, 170], [255, 170, 85]], np.ones((16, 16))).astype(np.uint8)
CLEAN = Image.fromarray(GREYS).convert("RGB")


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return CLEAN.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def see_through():
    black = np.zeros_like(GREYS)
    return Image.fromarray(np.dstack([black, black, black, 255 - GREYS])), {}


def clear_palette():
    image = Image.fromarray(GREYS // 85, "P")
    image.putpalette([0] * 3 + [85] * 3 + [170] * 3 + [9] * 3)
    return image, {"transparency": 3}


KINDS = {
    "rgb": ("PNG", CLEAN, {}),
    "opaque rgba": ("PNG", CLEAN.convert("RGBA"), {}),
    "palette": ("PNG", CLEAN.quantize(4), {}),
    "grey": ("PNG", CLEAN.convert("L"), {}),
    "16-bit": ("PNG", Image.fromarray(GREYS.astype(np.uint16) * 257), {}),
    "cmyk": ("JPEG", CLEAN.convert("CMYK"), {"quality": 100}),
    "jpeg": ("JPEG", CLEAN, {"quality": 100}),
    "turned jpeg": ("JPEG", *turned()),
    "turned png": ("PNG", *turned()),
    "transparent": ("PNG", *see_through()),
    "transparent palette": ("PNG", *clear_palette()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_local_and_api_backends_get_the_same_picture(tmp_path, kind):
    form, image, saving = KINDS[kind]
    image.save(tmp_path / "chart.png", form, **saving)
    picture = Picture.check(tmp_path / "chart.png")
    media_type, content = picture.encode()
    sent = Image.open(io.BytesIO(content))
    assert media_type == sent.get_format_mimetype() and picture.size == CLEAN.size
    assert np.array_equal(sent.convert("RGB"), picture.open())
    assert np.abs(np.asarray(picture.open(), int) - np.asarray(CLEAN)).max() <= 2
    as_it_is = kind in ("rgb", "opaque rgba", "palette", "grey", "jpeg")
    assert (content == picture.path.read_bytes()) == as_it_is


def test_nothing_is_resized_unless_asked_and_then_the_signature_says_so(server, data):
    Image.new("CMYK", (6861, 3748)).save(loaded("climateviz_ct", data).claims[0].images[0], "JPEG")
    server.keep = lambda content: Image.open(io.BytesIO(content)).size
    runs = [
        evaluate(server, data, "climateviz_ct", o, limit=1) for o in ({}, {"max_image_side": 500})
    ]
    assert [seen.images for seen in server.seen] == [[(6861, 3748)], [(500, 273)]]
    signatures = [run["configs"]["climateviz_ct"]["metadata"]["signature"] for run in runs]
    assert ["max_image_side:500" in signature for signature in signatures] == [False, True]


def cut_jpeg(_):
    content = io.BytesIO()
    Image.effect_noise((200, 200), 50).save(content, "JPEG")
    return content.getvalue()[:-2000]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:-2000], "cut off"),
        (lambda content: content[:999] + b"rot" + content[1002:], "damaged"),
        (cut_jpeg, "cut off"),
        (lambda content: b"<html>Sign in</html>", "not an image"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_damaged_images_stop_the_run_before_its_first_request(server, data, damage, message):
    claims = loaded("climateviz_ct", data).claims
    for path in (claims[-1].images[0], claims[-5].images[0]):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ClaimTasksError, match=rf"(?s)\(2\).*{path.name}: [^\n]*{message}.*Replace"):
        evaluate(server, data, "climateviz_tt,climateviz_ct", {"skip_missing": True})
    assert server.seen == []


def test_the_size_limits(tmp_path):
    path = tmp_path / "chart.png"
    Image.new("1", (9_000, 9_000)).save(path)
    with pytest.raises(ClaimTasksError, match="80,000,000 pixel limit"):
        Picture.check(path)
    with path.open("wb") as sparse:
        sparse.truncate(images.MAX_IMAGE_BYTES + 1)
    with pytest.raises(ClaimTasksError, match="128 MB limit"):
        Picture.check(path)


def test_a_file_that_changes_during_the_run_is_not_sent(tmp_path):
    CLEAN.save(tmp_path / "chart.png")
    picture = Picture.check(tmp_path / "chart.png")
    CLEAN.rotate(180).save(picture.path)
    with pytest.raises(ClaimTasksError, match="changed during the run"):
        picture.encode()


def test_a_bloated_file_is_sent_small_with_the_same_pixels(tmp_path):
    large = CLEAN.resize((1024, 966))
    large.convert("RGBA").save(bloated := tmp_path / "bloated.png", compress_level=0)
    large.save(lean := tmp_path / "lean.png")
    _, sent = Picture.check(bloated).encode()
    assert len(sent) < bloated.stat().st_size / 10
    assert Image.open(io.BytesIO(sent)).tobytes() == large.tobytes()
    assert Picture.check(lean).encode()[1] == lean.read_bytes()
