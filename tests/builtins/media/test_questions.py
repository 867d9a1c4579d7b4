"""image_qa and audio_qa."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor, ImageFont

from ferrule import Agent, File, ModelError, Session
from ferrule.builtins import Surroundings
from ferrule.builtins.media import Media, boxes, drawing
from ferrule.testing import ScriptedModel, call
from tests.builtins.replay import answer, recorded
from tests.helpers import refuses, says, unavailable

LOOK, LISTEN = call("image_qa", query="What?"), call("audio_qa", query="What?")
WAV = File(b"RIFFsound", "audio/x-wav", "my talk.WAV")


def picture(name="a.png", image=None, **options):
    buffer = io.BytesIO()
    (image or Image.new("RGB", (800, 400), "white")).save(buffer, "jpeg" if "jpg" in name else "png", **options)
    return File(buffer.getvalue(), "image/png", name)


def opened(file):
    return Image.open(io.BytesIO(file.data))


def found(corners, label="cat"):
    return f"A cat.\n```json\n{json.dumps([{'label': label, 'bbox_2d': corners}])}\n```"


def shown_to(model, request=1):
    return opened(model.requests[request].messages[0].files[0])


@pytest.mark.parametrize(
    ("convention", "corners"),
    [
        ("xy1000", [100, 500, 500, 750]),
        ("xy1000", [500, 750, "100", 500]),
        ("yx1000", [500, 100, 750, 500]),
        ("pixels", [80, 200, 400, 300]),
        ("fractions", [0.1, 0.5, 0.5, 0.75]),
    ],
)
async def test_each_convention_marks_the_same_place(use, convention, corners):
    result = await use(call("vqa_processor", query="What?"), found(corners), attachments=[picture()], boxes=convention)

    assert result.text.startswith("A cat.\nBoxes as") and "1. cat [80, 200, 400, 300]" in result.text
    marked, red = opened(result.files[0]), ImageColor.getrgb(drawing.COLOURS[0])
    assert [marked.getpixel(at) for at in [(80, 250), (240, 299), (240, 250)]] == [red, red, (255, 255, 255)]


async def test_a_rotated_photo_is_sent_and_marked_upright_without_its_metadata(use):
    lying, exif = Image.new("RGB", (800, 400), "white"), Image.Exif()
    lying.paste("black", (0, 0, 100, 400))
    exif[0x0112], exif[0x010F] = 6, "Camera"
    result = await use(LOOK, found([0, 500, 1000, 1000]), attachments=[picture("a.jpg", lying, exif=exif)])

    for image in (shown_to(use.model), opened(result.files[0])):
        assert (image.size, image.convert("L").getpixel((200, 50)), dict(image.getexif())) == ((400, 800), 0, {})


async def test_a_large_picture_is_shrunk_and_its_boxes_are_scaled_back(use):
    large = picture(image=Image.new("L", (3136, 200)))
    result = await use(LOOK, found([784, -5, 2000, 50]), attachments=[large], boxes="pixels")

    assert shown_to(use.model).size == (1568, 100) and "1568 by 100" in use.model.requests[1].instructions
    assert "[1568, 0, 3136, 100]" in result.text


async def test_transparency_and_sixteen_bits_stay_visible(use):
    deep = Image.new("I;16", (2, 1), 4000)
    deep.putpixel((0, 0), 1000)
    for image, grey in [(deep, 63), (Image.new("RGBA", (2, 1)), 255)]:
        await use(LOOK, "Nothing.", attachments=[picture(image=image)])
        assert shown_to(use.model).getpixel((0, 0)) == (grey,) * 3


@pytest.mark.parametrize("corners", [[1, 2, 3], [1200, 0, 1300, 10], [0, 0, float("nan"), 5], None, "1234"])
async def test_an_unusable_box_is_reported_and_the_answer_kept(use, corners):
    result = await use(LOOK, found(corners), attachments=[picture()])
    assert result.text.startswith("A cat.\nBoxes left out") and not result.files


async def test_a_label_that_no_font_has_is_shown_as_its_number(use):
    unwritable, bare = [await use(LOOK, found([0, 0, 99, 99], label), attachments=[picture()]) for label in ("𓀀𒀀", "")]
    assert "tools.media.font" in unwritable.text and unwritable.files == bare.files


@pytest.mark.real_program
async def test_chinese_labels_are_written(use):
    try:
        ImageFont.truetype("wqy-microhei.ttc")
    except OSError:
        unavailable("needs the font WenQuanYi Micro Hei")
    cat, dog = [await use(LOOK, found([0, 0, 99, 99], label), attachments=[picture()]) for label in "猫狗"]
    assert "font" not in cat.text and cat.files != dog.files


@given(st.text('[]{}," `\n'), st.lists(st.floats() | st.integers() | st.text(), min_size=3, max_size=5), st.text())
def test_any_reply_gives_boxes_within_the_picture(noise, corners, label):
    for box in boxes.read(noise + found(corners, label) + noise, "xy1000", (9, 9)).boxes:
        assert 0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1 and box.label.isprintable()


async def test_which_picture_is_meant(use):
    two = [picture(), picture("b.png", Image.new("RGB", (5, 5))), WAV]
    assert "Give one as path: a.png, b.png." in (await use(LOOK, attachments=two)).text
    assert "No picture is attached" in (await use(LOOK, attachments=[WAV])).text
    assert "does not exist" in (await use(call("image_qa", query="?", path="c.png"))).text
    assert "not a picture" in (await use(LOOK, attachments=[File(picture().data[:99], "image/png", "a.png")])).text
    await use(call("image_qa", query="?", path="b.png"), "Black.", attachments=two)
    assert shown_to(use.model).size == (5, 5)


async def test_a_later_question_finds_an_earlier_attachment():
    model, session = ScriptedModel(["Nice.", LOOK, "White.", "Done."]), Session()
    agent = Agent(model, tools=[Media(Surroundings())])
    await agent.run("See.", attachments=[picture()], session=session)
    await agent.run("What colour?", session=session)
    assert shown_to(model, 2).size == (800, 400)


@pytest.mark.parametrize("name", ["image_qa", "audio_qa"])
@pytest.mark.parametrize(("path", "reason"), [("../a.wav", "outside the workspace"), (".ssh/a.wav", "secrets")])
async def test_a_guarded_path_asks_first(use, service, work, name, path, reason):
    (work / ".ssh").mkdir()
    (work / path).write_bytes(picture().data)
    service.replies.append(answer({"text": "Hello."}))
    step = call(name, query="?", path=path)

    assert not (await use(step)).ok and reason in use.asked[0]
    assert not service.seen and len(use.model.requests) == 2
    assert (await use(step, "Yes.", allow=True)).text.startswith("Yes.")


async def test_the_models_are_settings(use, service, server):
    server.replies += [says("Seen."), says("Heard.")]
    service.replies.append(answer({"text": "Hello."}))
    seen = await use(LOOK, attachments=[picture()], vision_model="openai:eye")
    heard = await use(LISTEN, attachments=[WAV], audio_model="openai:mind", transcription_model="ear")

    assert (seen.text, heard.text) == ("Seen.\nNo box was drawn.", "Heard.\n\nTranscript:\nHello.")
    assert [body["model"] for body in server.bodies] == ["eye", "mind"]
    assert all(part in service.seen[0].body for part in (b"\r\near\r\n", b'filename="audio.wav"', WAV.data))


async def test_a_recorded_transcript_reaches_the_model(use, service):
    service.replies.append(recorded("openai_transcription.json"))
    await use(call("aqa_processor", query="Which language?"), "Ruby.", attachments=[WAV])
    assert "developer happiness" in use.model.requests[1].messages[0].text


async def test_the_transcript_outlives_a_failing_model(use, service):
    service.replies.append(answer({"text": "Hello."}))
    assert (await use(LISTEN, ModelError("Down."), attachments=[WAV])).text.endswith("Down.\n\nTranscript:\nHello.")


@pytest.mark.parametrize(
    ("reply", "ok", "words"),
    [
        (answer({"text": " "}), True, "no speech"),
        (answer({}), False, "no transcript"),
        (answer({"error": "bad codec"}), False, "bad codec"),
        (refuses(429, "Slow, media-key-0123456789", retry_after="7"), False, "7 s"),
    ],
)
async def test_silence_is_told_from_failure(use, service, reply, ok, words):
    service.replies.append(reply)
    result = await use(LISTEN, attachments=[WAV])
    assert result.ok == ok and words in result.text and "media-key" not in result.text


async def test_what_is_no_usable_recording_is_not_uploaded(use, service, work):
    for name, size, words in [("a.txt", 1, "not a recording"), ("a.mp3", 0, "empty"), ("b.mp3", 25_000_001, "25 MB")]:
        (work / name).write_bytes(bytes(size))
        assert words in (await use(call("audio_qa", query="?", path=name))).text
    assert not service.seen
