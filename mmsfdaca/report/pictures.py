"""Boxes drawn on images."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngInfo

from mmsfdaca.datasets.images import read_image
from mmsfdaca.files import SIGNATURE, PathLike, replacing

GREEN, RED = (0, 200, 0), (255, 40, 40)
SHOWN_SCORE = 0.3
PICTURE_SIDE = 800
GAP = 6  # pixels between pictures


def draw(
    image: np.ndarray,
    detections: Iterable[Mapping] = (),
    truth: Iterable[Mapping] = (),
    max_side: int | None = None,
) -> Image.Image:
    """A BGR image with true boxes in green and detections in red, both as COCO records.

    A detection is captioned with its `category_name` and `score`, where it has them. With
    `max_side` the picture is shrunk or enlarged to that size.
    """
    picture = Image.fromarray(image[..., ::-1])
    if max_side:
        picture = ImageOps.contain(picture, (max_side, max_side))
    scale = picture.width / image.shape[1]
    line = max(1, round(max(picture.size) / 500))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(7 + 4 * line)
    for records, colour in ((truth, GREEN), (detections, RED)):
        for record in records:
            x, y, width, height = np.clip(np.multiply(record['bbox'], scale), -1e4, 1e4)
            pen.rectangle((x, y, x + width, y + height), outline=colour, width=line)
            if colour == RED and 'score' in record:
                caption = f'{record.get("category_name", "")} {record["score"]:.2f}'.strip()
                corner = (x, max(0, y - 10 - 4 * line))
                pen.text(corner, caption, 'white', font, stroke_width=1, stroke_fill='black')
    return picture


def save_picture(picture: Image.Image, path: PathLike) -> None:
    """Write a JPEG or a PNG, signed so that no command takes it for an input."""
    (text := PngInfo()).add_text('Software', SIGNATURE)
    with replacing(path) as draft:
        picture.save(draft, quality=90, comment=SIGNATURE, pnginfo=text)


def side_by_side(*pictures: Image.Image) -> Image.Image:
    width = sum(picture.width + GAP for picture in pictures) - GAP
    row = Image.new('RGB', (width, max(picture.height for picture in pictures)), 'white')
    left = 0
    for picture in pictures:
        row.paste(picture, (left, 0))
        left += picture.width + GAP
    return row


def before_and_after(info: dict, results: Mapping[str, Sequence[dict]], path: PathLike) -> None:
    """One of a dataset's images with its true boxes, once for each named list of COCO results."""
    image = read_image(info['img_path'])
    corners = [one['bbox'] for one in info['instances'] if not one['ignore_flag']]
    truth = [dict(bbox=(x1, y1, x2 - x1, y2 - y1)) for x1, y1, x2, y2 in corners]
    panels = []
    for name, found in results.items():
        here = [one for one in found if one['image_id'] == info['img_id']]
        shown = [one for one in here if one['score'] >= SHOWN_SCORE]
        side = min(1200, max(image.shape))
        panel = ImageOps.expand(draw(image, shown, truth, side), (0, 22, 0, 0), 'white')
        ImageDraw.Draw(panel).text((4, 2), name, 'black', ImageFont.load_default(15))
        panels.append(panel)
    save_picture(side_by_side(*panels), path)
