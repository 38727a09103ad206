"""One run, and the folder that holds it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmsfdaca.apis.identity import Identifier, digest, uses_source_labels
from mmsfdaca.benchmark.worker import RESULT
from mmsfdaca.files import PathLike, read_json


@dataclass(eq=False)
class Run:
    """It trains if its config has a `train_cfg`, and tests if it has a `test_dataloader`."""

    scenario: str
    row: str
    seed: int | None  # None where one run serves every seed
    config: dict
    approximate: bool = False
    read: Sequence[PathLike] = ()  # the files that the config came from
    source: 'Run | None' = None  # the run that trains the weights which this one starts from
    folder: Path | None = None  # known once those weights are
    error: str | None = None

    @property
    def label(self) -> str:
        marks = {
            'approximate': self.approximate,
            'not source-free': uses_source_labels(self.config),
        }
        return self.row + ''.join(f' ({mark})' for mark, applies in marks.items() if applies)

    @property
    def name(self) -> str:
        seed = '' if self.seed is None else f', seed {self.seed}'
        return f'{self.scenario}, {self.label}{seed}'

    @property
    def result(self) -> dict | None:
        path = self.folder and self.folder / RESULT
        return read_json(path) if path and path.is_file() else None


def assign_folders(runs: Sequence[Run], out: Path) -> None:
    """Name each folder by the run's identity: equal runs share one, and no others do."""
    identify = Identifier()
    known = {path.name.rpartition('-')[2]: path for path in out.glob('runs/*/*')}
    for run in runs:
        if run.source:
            if not (run.source.folder and (trained := run.source.result)):
                run.error = 'the source model was not trained'
                continue
            run.config['load_from'] = str(run.source.folder / trained['checkpoint'])
        mark = digest(identify(run.config))
        name = slug(run.row) + ('' if run.seed is None else f'-seed{run.seed}')
        run.folder = known.setdefault(mark, out / 'runs' / slug(run.scenario) / f'{name}-{mark}')


def slug(name: str) -> str:
    """A file name made from the user's text."""
    return re.sub(r'[^\w.-]+', '_', name.removesuffix('.py'))[-60:].strip('._') or '_'
