"""Images that belong together, such as the views of a patient or the frames of a clip."""

from dataclasses import dataclass

import numpy as np

from mmsfdaca.coco.records import id_key
from mmsfdaca.errors import InputError

GROUP_FIELDS = ('patient_id', 'patient', 'clip_id', 'clip', 'video_id', 'video')


@dataclass(frozen=True)
class Groups:
    field: str | None  # None where every image stands alone
    of_image: np.ndarray  # numbered from 0

    def __len__(self) -> int:
        return int(self.of_image.max()) + 1

    @property
    def unit(self) -> str:
        return self.field.removesuffix('_id') if self.field else 'image'


def group_images(images: list[dict], field: str | None = None) -> Groups:
    """Group by `field`, or by the first usual field present. An image without it stands alone."""

    def is_used(name: str) -> bool:
        return any(image.get(name) not in (None, '') for image in images)

    if field and not is_used(field):
        raise InputError(f'cannot group by "{field}": no annotated image has that field')
    field = field or next(filter(is_used, GROUP_FIELDS), None)
    numbers: dict[str | int, int] = {}
    keys = (
        position if image.get(field) in (None, '') else id_key(image[field])
        for position, image in enumerate(images)
    )
    return Groups(field, np.array([numbers.setdefault(key, len(numbers)) for key in keys]))
