"""`mmsfdaca export`."""

from pathlib import Path

from mmsfdaca.apis.running import config_mistakes
from mmsfdaca.config import load_config
from mmsfdaca.detectors import load_detector, load_trained
from mmsfdaca.files import PathLike, protect_inputs, refuse_to_overwrite


def export(
    checkpoint: PathLike,
    out: PathLike,
    which: str | None = None,
    config: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Write `adapted.py` and `adapted.pth` into `out`, and return their paths.

    The config is the one inside the checkpoint unless `config` names another.
    """
    protect_inputs([checkpoint, config], exported_files(out).values())
    refuse_to_overwrite(*exported_files(out).values(), overwrite=overwrite)
    if not config:
        return load_trained(checkpoint, which).export(out)
    detector = load_detector(load_config(config), checkpoint, which)
    with config_mistakes():
        detector.check()
    return detector.export(out)


def exported_files(out: PathLike) -> dict[str, str]:
    return dict(config=str(Path(out, 'adapted.py')), checkpoint=str(Path(out, 'adapted.pth')))
