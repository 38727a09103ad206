"""`mmsfdaca predict`."""

from pathlib import Path, PurePosixPath

from mmsfdaca.apis.detector import Detections, detect
from mmsfdaca.apis.inputs import FPS, MAX_FRAMES, still_images
from mmsfdaca.config import load_config
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.detectors import load_detector
from mmsfdaca.engine.progress import quiet_logs
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, protect_inputs, refuse_to_overwrite, replacing, write_json

SHOWN_SCORE = 0.3


def predict(
    config: PathLike,
    checkpoint: PathLike,
    images: PathLike,
    out: PathLike | None = None,
    *,
    score_thr: float | None = None,
    show_dir: PathLike | None = None,
    which: str | None = None,
    image_root: PathLike | None = None,
    batch_size: int | None = None,
    fps: float = FPS,
    max_frames: int | None = MAX_FRAMES,
    cfg_options: dict | None = None,
    overwrite: bool = False,
) -> list[dict]:
    """Return the detections as COCO results, and write them to `out` if it is given."""
    protect_inputs([config, checkpoint, images, image_root], [out, show_dir])
    refuse_to_overwrite(out, show_dir, overwrite=overwrite)
    if batch_size is not None and batch_size < 1:
        raise InputError('--batch-size must be 1 or more')
    quiet_logs()
    detector = load_detector(load_config(config, cfg_options), checkpoint, which)
    frames_dir = Path(f'{Path(out or "results").with_suffix("")}_frames')
    stills = still_images(images, frames_dir, fps, max_frames, overwrite)
    dataset = detector.dataset(stills, image_root=image_root and Path(image_root).absolute())
    results = []
    for found in with_progress(detect(detector, dataset, batch_size), 'Predicting', len(dataset)):
        results += found.above(score_thr or 0).results
        if show_dir:
            _show(found.above(SHOWN_SCORE if score_thr is None else score_thr), show_dir)
    if out:
        write_json(out, results)
    return results


def _show(found: Detections, folder: PathLike) -> None:
    # A COCO file's names may climb out of their folder; a picture never does.
    parts = [part for part in PurePosixPath(found.file_name).parts if part not in ('/', '..')]
    path = Path(folder, *parts)
    with replacing(path.with_name(f'{path.name}.jpg')) as draft:
        found.drawn().save(draft, quality=90)
