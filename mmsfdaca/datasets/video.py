"""Turning footage into a folder of frames that differ from one another."""

import logging
import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
from mmengine.logging import print_log

from mmsfdaca.datasets.images import MAX_PIXELS
from mmsfdaca.datasets.listing import file_names
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.errors import InputError, some_of
from mmsfdaca.files import PathLike, refuse_to_overwrite

FPS = 2.0
MAX_FRAMES = 5000
VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv', '.flv', '.3gp'),
    *('.ts', '.mts', '.m2ts', '.ogv', '.h264', '.h265', '.hevc'),
)
_TIMESTAMP_ERROR = 0.001  # WebM and Matroska round times to a millisecond

# A frame is new if enough cells of a coarse grid changed. Averaging over a cell hides sensor
# noise, and counting cells notices one small moving object but not a ticking clock.
_GRID = (64, 36)
_CHANGED_LEVELS = 8
_CHANGED_CELLS = 6

Frame = tuple[str, np.ndarray]
"""A file name and its pixels."""


def find_videos(source: PathLike) -> list[Path]:
    """`source` if it is a video, the videos under it if it is a folder, and otherwise none."""
    source = Path(source)
    paths = [source / name for name in file_names(source)] if source.is_dir() else [source]
    return [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()]


def video_of(frame: PathLike) -> str | None:
    """The name of the video that `extract_frames` took this file from, if it did."""
    found = re.fullmatch(r'(.+)-frame\d{7,}\.jpg', Path(frame).name)
    return found[1] if found else None


def extract_frames(
    source: PathLike,
    out_dir: PathLike,
    fps: float = FPS,
    max_frames: int | None = MAX_FRAMES,
    overwrite: bool = False,
) -> list[Path]:
    """Write frames of a video, or of a folder of videos, to `out_dir` and return their paths.

    Frames are sampled `fps` times a second, near-duplicates are dropped, and at most `max_frames`
    of the rest are kept, evenly spread. `overwrite` replaces the frames of an earlier call.
    """
    if not fps > 0 or (max_frames is not None and max_frames < 1):
        raise InputError(f'fps and max_frames must be above 0, not {fps} and {max_frames}')
    source, out_dir = Path(source), Path(out_dir)
    videos = find_videos(source)
    if not videos:
        raise InputError(f'found no video ({", ".join(VIDEO_SUFFIXES)}) at {source}')
    out_dir.mkdir(parents=True, exist_ok=True)
    earlier = [out_dir / name for name in file_names(out_dir) if video_of(name)]
    refuse_to_overwrite(*earlier[:1], overwrite=overwrite)

    root = source if source.is_dir() else source.parent
    sampled = (frame for video in videos for frame in _sample(video, root, fps))
    with tempfile.TemporaryDirectory(prefix='.draft-', dir=out_dir) as drafts:
        names = _write_evenly(_without_repeats(sampled), Path(drafts), max_frames or math.inf)
        if not names:
            raise InputError(f'could not decode a frame of {some_of(videos)}')
        for path in earlier:
            path.unlink()
        for name in names:
            (out_dir / name).parent.mkdir(parents=True, exist_ok=True)
            Path(drafts, name).replace(out_dir / name)
    print_log(f'Kept {len(names)} frames of {len(videos)} video(s) in {out_dir}', 'current')
    return [out_dir / name for name in names]


def _sample(video: Path, root: Path, fps: float) -> Iterator[Frame]:
    """The first frame of every `1 / fps` seconds, by timestamp: a stated rate is often wrong."""
    last_period = None
    for number, (seconds, frame) in enumerate(_timed_frames(video)):
        period = math.floor((seconds + _TIMESTAMP_ERROR) * fps)
        if period != last_period:
            last_period = period
            upright = np.rot90(frame.to_ndarray(format='bgr24'), round(frame.rotation / 90))
            yield f'{video.relative_to(root)}-frame{number:07d}.jpg', np.ascontiguousarray(upright)


def _timed_frames(video: Path) -> Iterator[tuple[float, av.VideoFrame]]:
    """Each frame that can be decoded, after its time from the first."""
    start, end, duration = None, 0.0, 0.0
    with suppress(av.FFmpegError), av.open(str(video.absolute())) as file:
        stream = file.streams.best('video')
        if isinstance(stream, av.VideoStream) and (codec := stream.codec_context):
            if codec.width * codec.height > MAX_PIXELS:
                raise InputError(f'{video} has frames over the limit of {MAX_PIXELS:,} pixels')
            codec.thread_type = 'AUTO'
            step = 1 / float(stream.average_rate or stream.guessed_rate or 25)
            duration = stream.frames * step or (file.duration or 0) / av.time_base
            for packet in with_progress(file.demux(stream), video.name, stream.frames or None):
                with suppress(av.InvalidDataError):  # the frames after a damaged one still serve
                    for frame in packet.decode():
                        time = end if frame.time is None else frame.time  # a raw stream has none
                        start = time if start is None else start
                        end = time + step
                        yield time - start, frame
    if start is None:
        print_log(f'Skipped: cannot decode video {video}', 'current', logging.WARNING)
    elif end < 0.9 * duration:  # some containers only estimate it
        message = f'{video} ends after {end:.1f} of its {duration:.1f} seconds; it may be cut short'
        print_log(message, 'current', logging.WARNING)


def _without_repeats(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Compare with the last frame kept, not the last seen, so that slow change adds up."""
    kept = None
    for name, image in frames:
        cells = cv2.resize(image, _GRID, interpolation=cv2.INTER_AREA).astype(np.int16)
        if kept is None or (abs(cells - kept) > _CHANGED_LEVELS).any(2).sum() >= _CHANGED_CELLS:
            kept = cells
            yield name, image


def _write_evenly(frames: Iterable[Frame], folder: Path, limit: float) -> list[str]:
    """Choose `limit` frames of a stream of unknown length, with at most twice that on disk."""
    names: list[str] = []
    stride = 1
    for count, (name, image) in enumerate(frames):
        if count % stride:
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tofile(folder / name)
        names.append(name)
        if len(names) > 2 * limit:
            for dropped in names[1::2]:
                (folder / dropped).unlink()
            names, stride = names[::2], stride * 2
    chosen = np.linspace(0, len(names) - 1, int(min(limit, len(names))))
    return [names[round(position)] for position in chosen]
