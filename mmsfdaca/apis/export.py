"""`mmsfdaca export`."""

from pathlib import Path

from mmsfdaca.apis.detector import Detector
from mmsfdaca.checkpoint import detector_weights, read_checkpoint, write_checkpoint
from mmsfdaca.config import config_text, load_config
from mmsfdaca.config.plain import for_export, plain_config, stored_config
from mmsfdaca.files import PathLike, protect_inputs, refuse_to_overwrite, write_text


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
    stored = read_checkpoint(checkpoint)
    source = load_config(config) if config else stored_config(stored, checkpoint)
    plain = plain_config(source, stored, checkpoint)
    detector = Detector(plain, detector_weights(stored, which), checkpoint)
    if config:
        detector.check()
    return write_plain(detector, out, stored['meta'].get('mmsfdaca', {}).get('own_loader', False))


def exported_files(out: PathLike) -> dict[str, str]:
    return dict(config=str(Path(out, 'adapted.py')), checkpoint=str(Path(out, 'adapted.pth')))


def write_plain(detector: Detector, out: PathLike, own_loader: bool) -> dict[str, str]:
    """`own_loader` is whether the detector's images are of a kind that stock loading misreads."""
    files = exported_files(out)
    text = config_text(for_export(detector.config, own_loader))
    weights = {key: value.cpu().contiguous() for key, value in detector.weights.items()}
    meta = dict(dataset_meta=dict(classes=detector.classes))
    write_checkpoint(files['checkpoint'], dict(meta=meta, state_dict=weights))
    write_text(files['config'], text)
    return files
