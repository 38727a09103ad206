"""`mmsfdaca predict`."""

from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from mmsfdaca.apis.detector import Detections, detect, in_their_places
from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.apis.running import runs_a_model
from mmsfdaca.coco import category_ids
from mmsfdaca.datasets.progress import with_progress
from mmsfdaca.datasets.video import FPS, MAX_FRAMES
from mmsfdaca.detectors import open_detector
from mmsfdaca.engine.progress import quiet_logs
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, owning, protect_inputs, refuse_to_overwrite, write_json
from mmsfdaca.report.pictures import SHOWN_SCORE, save_picture


@runs_a_model
def predict(
    config: PathLike,
    checkpoint: PathLike | None = None,
    images: PathLike | None = None,
    out: PathLike | None = None,
    *,
    score_thr: float | None = None,
    show_dir: PathLike | None = None,
    which: str | None = None,
    image_root: PathLike | None = None,
    batch_size: int | None = None,
    fps: float = FPS,
    max_frames: int | None = MAX_FRAMES,
    detector_options: dict | None = None,
    cfg_options: dict | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> list[dict]:
    """Return the detections as COCO results, and write them to `out` if it is given."""
    if batch_size is not None and batch_size < 1:
        raise InputError('--batch-size must be 1 or more')
    quiet_logs()
    checkpoint, images, out = in_their_places(config, checkpoint, images, out)
    options = (cfg_options or {}) | (detector_options or {})  # there is no run to tell them apart
    detector, read = open_detector(config, checkpoint, options, which)
    inputs = Inputs(images, image_root, Path(f'{Path(out or "results").with_suffix("")}_frames'))
    protect_inputs([*read, *inputs.read], [out, show_dir, *inputs.replaced])
    refuse_to_overwrite(out, show_dir, overwrite=overwrite)
    results: list[dict] = []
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
