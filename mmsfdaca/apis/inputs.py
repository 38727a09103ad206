"""IMAGES, as the commands take it: a folder, a COCO file, a video or a folder of videos."""

import re
from pathlib import Path

from mmsfdaca.datasets.listing import ListedImage, list_images
from mmsfdaca.datasets.video import extract_frames, find_videos
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike

FPS = 2.0
MAX_FRAMES = 5000


class Inputs:
    """The photos and videos in IMAGES, listed once. Frames will be written to `frames_dir`."""

    def __init__(self, images: PathLike, image_root: PathLike | None, frames_dir: Path) -> None:
        self.source, self.frames_dir = Path(images).absolute(), frames_dir.absolute()
        self.videos = find_videos(self.source)
        self.root = root = Path(image_root).absolute() if image_root else None
        listed = [] if self.videos == [self.source] else list_images(self.source, image_root=root)
        videos = {video.name for video in self.videos}
        # Frames that an earlier command took from these videos are no photos of the user's.
        self.photos = [one for one in listed if _video_of(Path(one.img_path)) not in videos]
        if not self.photos and not self.videos:
            raise InputError(f'found no images in {images}')

    @property
    def is_coco(self) -> bool:
        return self.source.is_file() and self.source.suffix.lower() == '.json'

    @property
    def read(self) -> list[PathLike]:
        return [self.source, *self.videos, *(photo.img_path for photo in self.photos)]

    @property
    def replaced(self) -> list[Path]:
        """The earlier frames, for which the new ones make way."""
        return list(filter(_video_of, self.frames_dir.rglob('*.jpg'))) if self.videos else []

    def stills(self, fps: float, max_frames: int | None, overwrite: bool) -> list[ListedImage]:
        """The photos, and then the frames, which this writes."""
        if not self.videos:
            return self.photos
        frames = extract_frames(self.source, self.frames_dir, fps, max_frames, overwrite)
        named = [(photo.file_name, photo.img_path) for photo in self.photos]
        named += [(path.relative_to(self.frames_dir).as_posix(), str(path)) for path in frames]
        return [ListedImage(number, *pair) for number, pair in enumerate(named, start=1)]


def _video_of(frame: Path) -> str | None:
    found = re.fullmatch(r'(.+)-frame\d{7,}\.jpg', frame.name)
    return found[1] if found else None
