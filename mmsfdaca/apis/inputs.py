"""IMAGES, as the commands take it: a folder, a COCO file, a video or a folder of videos."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmsfdaca.datasets.listing import ListedImage, list_images
from mmsfdaca.datasets.video import extract_frames, find_videos, video_of
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike


class Inputs:
    """The photos and videos in IMAGES, or in several, listed once. Frames go to `frames_dir`."""

    def __init__(
        self, images: PathLike | Sequence[PathLike], image_root: PathLike | None, frames_dir: Path
    ) -> None:
        given = [images] if isinstance(images, str | os.PathLike) else images
        self.sources = list(dict.fromkeys(Path(source).absolute() for source in given))
        self.frames_dir = frames_dir.absolute()
        self.root = Path(image_root).absolute() if image_root else None
        self.videos: list[Path] = []
        self.with_videos: list[Path] = []
        self.photos: list[ListedImage] = []
        if not self.sources:
            raise InputError('the list of images is empty')
        for source in self.sources:
            self._list(source)
        if len(self.sources) > 1:  # their own ids would clash
            self.photos = _numbered((photo.file_name, photo.img_path) for photo in self.photos)

    def _list(self, source: Path) -> None:
        videos = find_videos(source)
        listed = [] if videos == [source] else list_images(source, image_root=self.root)
        names = {video.name for video in videos}
        # Frames that an earlier command took from these videos are no photos of the user's.
        photos = [one for one in listed if video_of(one.img_path) not in names]
        if not photos and not videos:
            raise InputError(f'found no images in {source}')
        self.photos += photos
        self.videos += videos
        self.with_videos += [source] if videos else []

    @property
    def is_coco(self) -> bool:
        first, *others = self.sources
        return not others and first.is_file() and first.suffix.lower() == '.json'

    @property
    def read(self) -> list[PathLike]:
        return [*self.sources, *self.videos, *(photo.img_path for photo in self.photos)]

    @property
    def replaced(self) -> list[Path]:
        """The earlier frames, for which the new ones make way."""
        return list(filter(video_of, self.frames_dir.rglob('*.jpg'))) if self.videos else []

    def stills(self, fps: float, max_frames: int | None, overwrite: bool) -> list[ListedImage]:
        """The photos, and then the frames, which this writes."""
        if not self.videos:
            return self.photos
        named = [(photo.file_name, photo.img_path) for photo in self.photos]
        count = len(self.with_videos)
        share = max_frames and math.ceil(max_frames / count)
        for number, source in enumerate(self.with_videos, start=1):
            folder = self.frames_dir / str(number) if count > 1 else self.frames_dir
            frames = extract_frames(source, folder, fps, share, overwrite)
            named += [(path.relative_to(self.frames_dir).as_posix(), str(path)) for path in frames]
        return _numbered(named)


def _numbered(named: Iterable[tuple[str, str]]) -> list[ListedImage]:
    return [ListedImage(number, *pair) for number, pair in enumerate(named, start=1)]
