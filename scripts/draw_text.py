"""Pictures with words on them, and their captions: signs drawn on photos, and words on a plain ground."""

from __future__ import annotations

from pathlib import Path
from random import Random

import matplotlib
from PIL import Image, ImageDraw, ImageFont

FONTS = [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    for name in ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSansMono", "STIXGeneralBol")
]
DARK = {"black": "#111111", "blue": "#1546b0", "red": "#c41a1a", "green": "#14702e", "purple": "#5b2190"}
LIGHT = {"white": "#ffffff", "yellow": "#ffe030", "pink": "#ffbcd4"}
FIRST_WORDS = "Fresh Old North Grand Happy No Slow Free Private Royal Little Blue Open Wet City Keep West Best".split()
LAST_WORDS = """Market Entry Bakery Harbor Parking Street Coffee Garden Museum Exit Sale Hotel Station Danger Welcome
    Library Bridge Tiger Banana Horse Pizza Guitar Rabbit Castle Apple Rocket Flower Shark Bicycle Lemon""".split()


def phrase(random: Random) -> str:
    """One to three words."""
    text = " ".join([*random.sample(FIRST_WORDS, random.choice((0, 1, 1, 2))), random.choice(LAST_WORDS)])
    return text.upper() if random.random() < 0.3 else text


def sign_on(photo: Image.Image, text: str, scene: list[str], random: Random) -> tuple[Image.Image, list[str]]:
    """`scene` holds captions of the photo."""
    picture, (ground, ink) = photo.convert("RGB"), _colours(random)
    width, height = int(picture.width * random.uniform(0.4, 0.6)), int(picture.height * random.uniform(0.14, 0.22))
    corner = random.randrange(picture.width - width), random.choice((4, picture.height - height - 4))
    picture.paste(_lettering(text, (width, height), ground, ink, random), corner)
    first, second, plain = (caption.strip(" .\n").lower() for caption in sorted(scene, key=len)[:3])
    says = f'{random.choice(("that says", "that says", "that reads", "with the words"))} "{text}"'
    says = says.replace("words", "word") if " " not in text else says
    return picture, [
        f"{first} {random.choice(('near', 'with', 'and'))} a sign {says}",
        f"a {ground} sign {says} and {second}",
        f"a {ground} sign {says} in {ink} letters",
        f"a {ground} sign with {ink} letters",
        plain,
    ]


def word_card(text: str, random: Random) -> tuple[Image.Image, list[str]]:
    (ground, ink), words = _colours(random), f'the word{"s" * (" " in text)} "{text}"'
    picture = _lettering(text, (random.randrange(300, 500), random.randrange(150, 400)), ground, ink, random)
    return picture, [
        f"{words} in {ink} letters on a {ground} background",
        f"a {ground} background with {words}",
        f'{ink} text that says "{text}"',
        f"{ink} letters on a plain {ground} background",
    ]


def _colours(random: Random) -> tuple[str, str]:
    pair = random.choice(list(DARK)), random.choice(["white", *LIGHT])
    return pair if random.random() < 0.4 else pair[::-1]


def _lettering(text: str, size: tuple[int, int], ground: str, ink: str, random: Random) -> Image.Image:
    card, font = Image.new("RGB", size, (DARK | LIGHT)[ground]), ImageFont.truetype(random.choice(FONTS), 100)
    font = font.font_variant(size=min(0.7 * size[1], 88 * size[0] / font.getlength(text)))
    ImageDraw.Draw(card).text((size[0] / 2, size[1] / 2), text, (DARK | LIGHT)[ink], font, "mm")
    return card
