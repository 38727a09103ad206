"""Making and carrying out a run on a user's detector: what `adapt` and `benchmark` share."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from mmengine.dist import get_world_size
from mmengine.runner import Runner

from mmsfdaca.checkpoint import Weights
from mmsfdaca.coco.names import locate_classes
from mmsfdaca.config import join
from mmsfdaca.config.derive import run_length
from mmsfdaca.datasets.unlabeled import UnlabeledDataset
from mmsfdaca.detectors import SavedDetector
from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.guard import guard_of, has_collapsed
from mmsfdaca.errors import Diverged, InputError, some_of

MOST_SPEED_UP = 4  # from several ranks; more of them only steady the gradient


def derive_run(
    source: SavedDetector, dataset: UnlabeledDataset, recipe: dict, iters: int | None
) -> dict:
    """The config of a run. It names each image, so no file that comes later can join it.

    Several ranks share the steps between them, and raise the rate to match.
    """
    paths = [
        str(Path(dataset.get_data_info(at)['img_path']).absolute()) for at in range(len(dataset))
    ]
    speed_up = min(ranks := get_world_size(), MOST_SPEED_UP)
    steps = math.ceil((iters or run_length(len(paths))) / speed_up)
    scenario = source.scenario(dict(images=paths), steps)
    run = join(scenario, recipe)
    run['model'] |= scenario['model']
    if ranks > 1:
        batch_size = run['train_dataloader']['batch_size'] * ranks / speed_up
        run['auto_scale_lr'] = dict(enable=True, base_batch_size=batch_size)
    return dict(run, load_from=str(Path(source.origin).absolute()))


def class_options(wanted: str | Sequence[str] | None, known: Sequence[str]) -> dict:
    """The config option which says that only these of the detector's classes occur."""
    labels = class_labels(wanted, known)
    return {'model.classes': labels} if labels else {}


def class_labels(wanted: str | Sequence[str] | None, known: Sequence[str]) -> list[int]:
    """The places of these names among the detector's classes, in its order."""
    names = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted or ()]
    labels = locate_classes(names, known).tolist()
    for name in (name for name, label in zip(names, labels) if label < 0):
        near = get_close_matches(name.casefold(), known, n=5, cutoff=0.5)
        hint = f'the nearest are {some_of(near)}' if near else f'it has {some_of(known, 20)}'
        raise InputError(f'the detector has no class {name!r}; {hint}')
    return sorted(set(labels))


def run_adaptation(runner: Runner) -> tuple[Weights, dict]:
    """Train to the end, or until a hook stops it. Returns the weights and how they came about.

    They are the source's own if the recipe chose those, or if it made no choice and collapsed.
    """
    guard = guard_of(runner)
    try:
        runner.train()
        collapsed = has_collapsed(runner)
    except Diverged as error:
        if not (guard and guard.stops and guard.history):
            raise
        guard.stop(runner, str(error))
        collapsed = True
    choice = runner.message_hub.pop_info('choice')
    unchanged = choice['winner'] == 'source' if choice else collapsed
    return bare_model(runner).result.state_dict(), dict(
        steps=dict(planned=runner.max_iters, kept=0 if unchanged else runner.iter),
        stopped=getattr(runner.train_loop, 'stop_reason', None),
        choice=choice,
        unchanged=unchanged,
        health=guard.history if guard else [],
    )
