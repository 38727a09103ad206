"""`mmsfdaca adapt`."""

import gc
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from mmengine.dist import is_distributed, is_main_process, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsfdaca.apis.adaptation import class_options, derive_run, run_adaptation
from mmsfdaca.apis.assessment import Assessment
from mmsfdaca.apis.detector import in_their_places
from mmsfdaca.apis.identity import Identifier
from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.apis.labels import Labels, recipe_for
from mmsfdaca.apis.running import build_runner, runs_a_model
from mmsfdaca.apis.student_views import StudentViewsHook
from mmsfdaca.checkpoint import files_of
from mmsfdaca.config import config_files, config_text, with_options
from mmsfdaca.config.loading import files_named, find_recipe
from mmsfdaca.datasets.sampling import SAMPLED_FRAMES, SAMPLED_IMAGES, Sample
from mmsfdaca.datasets.video import FPS
from mmsfdaca.detectors import SavedDetector, open_detector
from mmsfdaca.engine.progress import quiet_logs, showing_progress
from mmsfdaca.engine.ranks import join_ranks
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import InputError
from mmsfdaca.files import (
    PathLike,
    owning,
    protect_inputs,
    read_json,
    refuse_to_overwrite,
    write_json,
    write_text,
)
from mmsfdaca.models.terms.context import from_rank_0
from mmsfdaca.report.page import REPORT, SUMMARY, clear_pictures, save_pictures, write_report

CONFIG, RUN, IDENTITY = 'config.py', 'run', 'run/identity.json'


@runs_a_model
def adapt(
    config: PathLike,
    checkpoint: PathLike | None = None,
    images: PathLike | None = None,
    out: PathLike | None = None,
    *,
    detector_options: dict | None = None,
    device: str | None = None,
    launcher: str = 'none',
    **options: Any,
) -> dict:
    """Do what `mmsfdaca adapt` does, and return what it writes into `summary.json`.

    A detector that holds its weights has no `checkpoint`: `adapt('best.pt', 'images', 'out')`.
    Under a `launcher`, every process must make the same call. `options` are those of
    `adapt_detector`.
    """
    checkpoint, images, out = in_their_places(config, checkpoint, images, out)
    if not out:
        raise InputError('give `out`, the folder for the adapted detector')
    quiet_logs()
    join_ranks(launcher)
    source, read = open_detector(config, checkpoint, detector_options)
    return adapt_detector(source, read, images, out, **options)[1]


def adapt_detector(
    source: SavedDetector,
    source_files: Sequence[PathLike],
    images: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike = 'auto',
    classes: Sequence[str] | None = None,
    iters: int | None = None,
    labelled: PathLike | None = None,
    val: PathLike | Sequence[PathLike] | None = None,
    score_thr: float | None = None,
    class_map: Mapping[str, str] | None = None,
    seed: int = 0,
    image_root: PathLike | None = None,
    fps: float = FPS,
    max_frames: int | None = SAMPLED_FRAMES,
    max_images: int = SAMPLED_IMAGES,
    cfg_options: dict | None = None,
    no_images: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> tuple[SavedDetector, dict]:
    """The adapted detector and the summary, both also written into `out`."""
    started, out = time.monotonic(), Path(out)
    if seed < 0 or (iters is not None and iters < 1):
        raise InputError('--iters must be 1 or more, and --seed 0 or more')
    if class_map and not (val or labelled):
        raise InputError('--class-map joins the classes of --val or --labelled, which is not given')
    quiet_logs()
    recipe, method = recipe_for(recipe, bool(labelled))
    source.check()
    options = {'randomness.seed': seed, **class_options(classes, source.classes)}
    only = [source.classes[label] for label in options.get('model.classes', ())]
    inputs = Inputs(images, image_root, out / 'frames', Sample(max_images, seed))
    labels = Labels(labelled, source, only, inputs.root, class_map) if labelled else None
    trained_on = labels.paths if labels else []
    assessment = Assessment(source, inputs, val, class_map, score_thr, trained_on, no_images)
    read: list = [*source_files, *config_files(find_recipe(recipe), method)]
    read += [*files_named([method, cfg_options]), *assessment.read, labelled, *trained_on]
    exported = [file for path in source.exported_files(out).values() for file in files_of(path)]
    results = [*exported, out / SUMMARY, out / REPORT]
    protect_inputs(chain(read, inputs.read), [*results, out / CONFIG, out / RUN, *inputs.replaced])

    leads = is_main_process()  # of a launcher's processes, the first checks and writes for all
    with owning(out) if leads else nullcontext():
        stills = None
        if leads:
            _refuse_to_mix(out, results, resume, overwrite)
            stills = inputs.stills(fps, max_frames, overwrite or (out / RUN).is_dir())
        dataset = source.dataset(from_rank_0(stills) or [])
        iters = iters or (labels.run_length(len(dataset)) if labels else None)
        run = derive_run(source, dataset, method, iters)
        run = with_options(labels.added_to(run) if labels else run, options | (cfg_options or {}))
        runner = _runner_for(run, out, results, resume)
        runner.register_hook(student_views := StudentViewsHook())
        with showing_progress(runner):
            weights, outcome = run_adaptation(runner)
        adapted = source if outcome['unchanged'] else source.with_weights(weights, out)
        # Exported first, as the rest can fail.
        files = adapted.export(out, dataset.needs_own_loader) if leads else {}
        counts: dict = dict(used=len(runner.train_dataloader.dataset), skipped=len(dataset.skipped))
        del runner
        gc.collect()  # scoring needs the memory of its two networks and its optimiser

        predictions = assessment.predict(adapted)
        if not leads:
            return adapted, from_rank_0({})
        findings, pictures = assessment.findings(predictions, dataset)
        findings['warnings'] += inputs.notes + (labels.warnings if labels else [])
        if dataset.skipped:
            findings['warnings'].append(f'unreadable images were left out: {len(dataset.skipped)}')
        if no_images:
            clear_pictures(out)
        else:
            save_pictures(out, pictures, student_views.drawn(source.classes))
            counts['skipped_files'] = list(dataset.skipped.values())
        summary = dict(
            recipe=Path(recipe).name,
            seed=seed,
            classes=list(source.classes),
            only_classes=only,
            labelled=labels.summary if labels else None,
            images=counts,
            **outcome,
            **findings,
            seconds=round(time.monotonic() - started, 1),
        )
        named = {key: Path(path).name for key, path in files.items()} if no_images else files
        (out / REPORT).unlink(missing_ok=True)
        write_json(out / SUMMARY, summary | named, indent=2)
        write_report(out)
    return adapted, from_rank_0(summary | files)


def _refuse_to_mix(out: Path, results: list[Path], resume: bool, overwrite: bool) -> None:
    saved, begun = bool(saved_checkpoints(out / RUN)), (out / IDENTITY).is_file()
    if saved and not (resume or overwrite):
        raise InputError(f'{out} holds an earlier run; pass --resume or --overwrite')
    if saved and resume and not begun:
        raise InputError(
            f'cannot tell what the run in {out} was given, as an earlier version began it; carry '
            f'on with `mmsfdaca train {out / CONFIG} --work-dir {out / RUN} --resume`'
        )
    refuse_to_overwrite(*results, overwrite=overwrite or (resume and begun))
    refuse_to_overwrite(out / CONFIG, overwrite=overwrite or begun)


def _runner_for(run: dict, out: Path, results: list[Path], resume: bool) -> Runner:
    """A run that died before its first checkpoint resumes from the start, to the same end."""
    identity = Identifier()(run)
    if resume and (out / IDENTITY).is_file():
        begun = read_json(out / IDENTITY)
        if changed := [part for part in identity if identity[part] != begun.get(part)]:
            raise InputError(
                f'cannot resume: the {" and the ".join(changed)} changed since the run in {out} '
                f'began, or it had other arguments (see its {CONFIG}); --overwrite starts afresh'
            )
    resume = resume and bool(saved_checkpoints(out / RUN))
    own = dict(work_dir=str(out / RUN), resume=resume, log_level='WARNING')
    runner = build_runner(run | own | dict(launcher='pytorch' if is_distributed() else 'none'))
    earlier = [] if resume else [*saved_checkpoints(out / RUN), *results]
    runner.register_hook(_TakeOverHook(out, run, identity, earlier))
    return runner


class _TakeOverHook(Hook):
    """Makes the folder this run's, once the run is known to start.

    The earlier run goes before the new one is recorded, so no kill leaves parts of both.
    """

    priority = 'LOWEST'

    def __init__(self, out: Path, run: dict, identity: dict, earlier: list[Path]) -> None:
        self.out, self.text, self.identity, self.earlier = out, config_text(run), identity, earlier

    @master_only
    def before_train(self, runner: Runner) -> None:
        for path in self.earlier:
            path.unlink(missing_ok=True)
        if self.earlier:
            clear_pictures(self.out)
        write_json(self.out / IDENTITY, self.identity)
        write_text(self.out / CONFIG, self.text)
