"""Putting a conversion in the place of an earlier one: all of that, and nothing else."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mmsfdaca.datasets.converters.layout import files_under, require_files
from mmsfdaca.datasets.converters.plan import Plan
from mmsfdaca.datasets.converters.splits import USUAL_SPLITS
from mmsfdaca.datasets.images import is_dicom
from mmsfdaca.errors import InputError
from mmsfdaca.files import owning, protect_inputs, read_json, refuse_to_overwrite

_DICOM_SETS = ('dicom', 'inbreast', 'ddsm')


@contextmanager
def replacing_earlier(
    plan: Plan, out: Path, sources: list[Path], overwrite: bool
) -> Iterator[Path]:
    """Yield a draft folder, whose files move to `out` only if all goes well.

    `sources` are the folders and files that the plan was read from.
    """
    images = sorted({sample.image for split in plan.splits.values() for sample in split})
    require_files(images, 'the labelled images')
    with owning(out), TemporaryDirectory(prefix='.draft-', dir=out) as name:
        earlier = _earlier_files(plan, out)
        outputs = {out / plan.file_of(split) for split in plan.splits}
        outputs |= {path for path in earlier if path.parent == out}
        if any(path.parent != out for path in earlier) or any(map(is_dicom, images)):
            outputs.add(out / plan.png_folder)
        ours = {path.resolve() for path in earlier}
        held = (path for folder in sources if folder.is_dir() for path in files_under(folder, ''))
        inputs = [*sources, *images, *(path for path in held if path not in ours)]
        protect_inputs(inputs, sorted(outputs))
        refuse_to_overwrite(*sorted(outputs), overwrite=overwrite)

        yield (drafts := Path(name))
        # The old annotations go first and the new come last, so that none meets wrong pictures.
        for path in sorted(earlier, key=lambda path: path.suffix != '.json'):
            path.unlink(missing_ok=True)
        for draft in [*drafts.glob('*/*'), *drafts.glob('*.json')]:
            (out / draft.relative_to(drafts)).parent.mkdir(exist_ok=True)
            draft.replace(out / draft.relative_to(drafts))


def _earlier_files(plan: Plan, out: Path) -> set[Path]:
    """The splits that were converted under this name, and the pictures saved for them."""
    files = set()
    for path in out.glob(f'{glob.escape(plan.name)}_*.json'):
        split = path.stem.removeprefix(f'{plan.name}_')
        if split not in plan.info.get('splits', [split]):  # `--splits` leaves the others alone
            continue
        with suppress(InputError, KeyError, TypeError, AttributeError):  # not a file of ours
            content = read_json(path)
            info = content['info']
            # A copy that the user has renamed records another split. Release 0.2 recorded none.
            recorded = [info['split']] if 'split' in info else [*USUAL_SPLITS, 'all']
            if info['converter'].startswith('mmsfdaca') and split in recorded:
                # Other datasets point at originals, which may lie in a folder of that name.
                images = content['images'] if info['dataset'] in _DICOM_SETS else ()
                saved = (out / image['file_name'] for image in images)
                files |= {path, *(one for one in saved if one.parent == out / plan.png_folder)}
    return files
