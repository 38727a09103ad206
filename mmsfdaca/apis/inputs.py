"""IMAGES, as the commands take it: a folder, a COCO file, a video or a folder of videos."""

from pathlib import Path

from mmsfdaca.datasets.listing import image_names
from mmsfdaca.datasets.video import extract_frames, find_videos
from mmsfdaca.files import PathLike

FPS = 2.0
MAX_FRAMES = 5000


def still_images(
    images: PathLike, frames_dir: Path, fps: float, max_frames: int | None, overwrite: bool
) -> str | list[str]:
    """What to give `UnlabeledDataset`, once any footage has been written into `frames_dir`."""
    source = Path(images).absolute()
    if not find_videos(source):
        return str(source)
    frames_dir = frames_dir.absolute()
    extract_frames(source, frames_dir, fps, max_frames, overwrite)
    photos = [source / name for name in image_names(source)] if source.is_dir() else []
    photos = [path for path in photos if frames_dir not in path.parents]
    if not photos:
        return str(frames_dir)
    return [str(path) for path in (*photos, *(frames_dir / n for n in image_names(frames_dir)))]
