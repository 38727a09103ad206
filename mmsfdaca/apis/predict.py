"""`mmsfdaca predict`."""

from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from mmsfdaca.apis.detector import Detections, detect
from mmsfdaca.apis.inputs import FPS, MAX_FRAMES, Inputs
from mmsfdaca.apis.running import config_mistakes
from mmsfdaca.coco import category_ids
from mmsfdaca.config import config_files, load_config
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.detectors import load_detector
from mmsfdaca.engine.progress import quiet_logs
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, owning, protect_inputs, refuse_to_overwrite, write_json
from mmsfdaca.report.pictures import SHOWN_SCORE, save_picture


@config_mistakes()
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
    if batch_size is not None and batch_size < 1:
        raise InputError('--batch-size must be 1 or more')
    quiet_logs()
    users_config = load_config(config, cfg_options)
    inputs = Inputs(images, image_root, Path(f'{Path(out or "results").with_suffix("")}_frames'))
    read = [*config_files(config, users_config), checkpoint, *inputs.read]
    protect_inputs(read, [out, show_dir, *inputs.replaced])
    refuse_to_overwrite(out, show_dir, overwrite=overwrite)
    detector, results = load_detector(users_config, checkpoint, which), []
    with ExitStack() as locks:
        for folder in filter(None, [show_dir, inputs.frames_dir if inputs.videos else None]):
            locks.enter_context(owning(folder))
        dataset = detector.dataset(inputs.stills(fps, max_frames, overwrite))
        for one in with_progress(detect(detector, dataset, batch_size), 'Predicting', len(dataset)):
            results += one.above(score_thr or 0).results
            if show_dir:
                _show(one.above(SHOWN_SCORE if score_thr is None else score_thr), show_dir)
    if inputs.is_coco:
        ids = category_ids(images, detector.classes)  # so that any COCO tool scores them rightly
        results = [dict(box, category_id=ids[box['category_id'] - 1]) for box in results]
    if out:
        write_json(out, results)
    return results


def _show(found: Detections, folder: PathLike) -> None:
    # A COCO file's names may climb out of their folder; a picture never does.
    parts = [part for part in PurePosixPath(found.file_name).parts if part not in ('/', '..')]
    save_picture(found.drawn(), f'{Path(folder, *parts)}.jpg')
