"""`mmsfdaca export`."""

from mmsfdaca.apis.running import config_mistakes
from mmsfdaca.checkpoint import files_of
from mmsfdaca.compat.devices import using_device
from mmsfdaca.config import config_files, load_config
from mmsfdaca.detectors import load_detector, load_trained
from mmsfdaca.files import PathLike, owning, protect_inputs, refuse_to_overwrite


@using_device('cpu')
@config_mistakes()
def export(
    checkpoint: PathLike,
    out: PathLike,
    which: str | None = None,
    config: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Write the plain detector into `out`, as `adapt` does, and return its paths.

    The config is the one inside the checkpoint unless `config` names another.
    """
    if config:
        detector = load_detector(given := load_config(config), checkpoint, which)
        detector.check()
        read = config_files(config, given)
    else:
        detector, read = load_trained(checkpoint, which), []
    files = [file for path in detector.exported_files(out).values() for file in files_of(path)]
    read += detector.built_from
    protect_inputs([checkpoint, *read], files)
    with owning(out):
        refuse_to_overwrite(*files, overwrite=overwrite)
        return detector.export(out)
