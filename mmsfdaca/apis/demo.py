"""`mmsfdaca demo`: the whole story on generated scenes."""

from pathlib import Path

from mmsfdaca.apis.adapt import adapt
from mmsfdaca.apis.detector import detect
from mmsfdaca.apis.running import runs_a_model
from mmsfdaca.apis.train import run_training
from mmsfdaca.config import load_config
from mmsfdaca.demo.scenes import write_scenes
from mmsfdaca.detectors import load_detector
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.files import PathLike, owning, refuse_to_overwrite
from mmsfdaca.report.pictures import SHOWN_SCORE, save_picture, side_by_side

CONFIG = 'source/demo'
FOLDERS = ('data', 'source', 'adapted', 'pictures')
FOG = 1.5
PICTURES = 6


@runs_a_model
def demo(
    out: PathLike, seed: int = 0, overwrite: bool = False, *, device: str | None = None
) -> dict:
    """Train a detector on clear scenes, adapt it to foggy ones, and return `adapt`'s summary."""
    data, trained, adapted, pictures = (Path(out, name) for name in FOLDERS)
    with owning(out):
        refuse_to_overwrite(data, trained, adapted, pictures, overwrite=overwrite)
        print('1/3 Drawing street scenes, clear and foggy')
        write_scenes(data / 'clear', 400, 3 * seed)
        write_scenes(data / 'fog', 200, 3 * seed + 1, FOG)
        val = write_scenes(data / 'fog_val', 100, 3 * seed + 2, FOG)
        print('2/3 Training a small detector on the clear ones')
        source = train_source(data, trained, seed)
        print('3/3 Adapting it to the foggy ones, without their labels')
        summary = adapt(
            CONFIG, source, data / 'fog', adapted, val=val, seed=seed, overwrite=overwrite
        )
        _draw_before_and_after([source, summary['checkpoint']], val, pictures)
    return summary


def train_source(data: Path, work_dir: Path, seed: int) -> Path:
    """Train the demo's detector on `data/clear.json`, and return its checkpoint."""
    options = {'data_root': str(data), 'work_dir': str(work_dir), 'randomness.seed': seed}
    run_training(load_config(CONFIG, options), overwrite=True, progress=True)
    return saved_checkpoints(work_dir)[-1]


def _draw_before_and_after(checkpoints: list, val: Path, folder: Path) -> None:
    detectors = [load_detector(load_config(CONFIG), path) for path in checkpoints]
    scenes = detectors[0].dataset(val, indices=PICTURES)
    for index, found in enumerate(zip(*(detect(detector, scenes) for detector in detectors))):
        pair = [detections.above(SHOWN_SCORE).drawn(max_side=512) for detections in found]
        save_picture(side_by_side(*pair), folder / f'before_after_{index}.jpg')
