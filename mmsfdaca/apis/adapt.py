"""`mmsfdaca adapt`."""

import time
from pathlib import Path

from mmengine.runner import Runner

from mmsfdaca.apis.comparison import check_labelled, compare
from mmsfdaca.apis.export import exported_files
from mmsfdaca.apis.inputs import FPS, MAX_FRAMES, still_images
from mmsfdaca.apis.running import build_runner, config_mistakes, with_progress_bar
from mmsfdaca.config import config_text, join, load_config, load_recipe, with_options
from mmsfdaca.config.derive import run_length
from mmsfdaca.detectors import load_detector
from mmsfdaca.engine.access import bare_model
from mmsfdaca.engine.guard import HealthGuardHook
from mmsfdaca.engine.progress import quiet_logs
from mmsfdaca.engine.runner import saved_checkpoints
from mmsfdaca.errors import Diverged, InputError
from mmsfdaca.files import PathLike, protect_inputs, refuse_to_overwrite, write_json, write_text
from mmsfdaca.report.page import write_report
from mmsfdaca.report.student_views import student_views

CONFIG, SUMMARY, REPORT, RUN = 'config.py', 'summary.json', 'report.html', 'run'


def adapt(
    config: PathLike,
    checkpoint: PathLike,
    images: PathLike,
    out: PathLike,
    *,
    recipe: PathLike = 'auto',
    iters: int | None = None,
    val: PathLike | None = None,
    seed: int = 0,
    image_root: PathLike | None = None,
    fps: float = FPS,
    max_frames: int | None = MAX_FRAMES,
    cfg_options: dict | None = None,
    no_images: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> dict:
    """Do what `mmsfdaca adapt` does, and return what it writes into `summary.json`."""
    started, out = time.monotonic(), Path(out)
    _check_outputs(out, [config, checkpoint, images, val, recipe], resume, overwrite)
    if seed < 0 or (iters is not None and iters < 1):
        raise InputError('--iters must be 1 or more, and --seed 0 or more')
    quiet_logs()
    method, users_config = load_recipe(recipe), load_config(config)
    source = load_detector(users_config, checkpoint)
    with config_mistakes():
        source.check()
    if val:
        check_labelled(source, val)
    stills = still_images(images, out / 'frames', fps, max_frames, overwrite or _begun(out))
    image_root = image_root and str(Path(image_root).absolute())
    with config_mistakes():
        dataset = source.dataset(stills, image_root=image_root)

    target, steps = dict(images=stills, image_root=image_root), iters or run_length(len(dataset))
    scenario = source.scenario(target, steps)
    run = join(scenario, method)
    run['model'] |= scenario['model']
    run.update(load_from=str(Path(checkpoint).absolute()), randomness=dict(seed=seed))
    with config_mistakes():
        runner = _runner_for(with_options(run, cfg_options), out, resume)
        health = _train(runner)

    adapted = source.with_weights(bare_model(runner).result.state_dict(), out)
    files = adapted.export(out, dataset.needs_own_loader)
    figures, pictures = compare(source, adapted, dataset, val, with_pictures=not no_images)
    counts: dict = dict(used=len(dataset), skipped=len(dataset.skipped))
    if not no_images:
        pictures['student_views'] = student_views(runner, source.classes)
        counts['skipped_files'] = list(dataset.skipped.values())
    about = dict(recipe=Path(recipe).name, seed=seed, classes=list(source.classes), images=counts)
    summary = dict(
        about, **files, **health, **figures, seconds=round(time.monotonic() - started, 1)
    )
    write_json(out / SUMMARY, summary, indent=2)
    write_report(out / REPORT, summary, pictures)
    return summary


def _begun(out: Path) -> bool:
    """Whether an earlier attempt got as far as a runner, and so wrote the config and frames."""
    return (out / RUN / CONFIG).is_file()


def _check_outputs(out: Path, inputs: list, resume: bool, overwrite: bool) -> None:
    results: list[PathLike] = [*exported_files(out).values(), out / SUMMARY, out / REPORT]
    earlier = saved_checkpoints(out / RUN)
    protect_inputs(inputs, [*results, out / CONFIG, out / RUN / CONFIG, *earlier])
    if earlier and not (resume or overwrite):
        raise InputError(f'{out} holds an earlier run; pass --resume or --overwrite')
    refuse_to_overwrite(*results, overwrite=overwrite or (resume and bool(earlier)))
    refuse_to_overwrite(out / CONFIG, overwrite=overwrite or _begun(out))


def _runner_for(run: dict, out: Path, resume: bool) -> Runner:
    """A run that died before its first checkpoint resumes from the start, to the same end."""
    earlier, text = saved_checkpoints(out / RUN), config_text(run)
    resume = resume and bool(earlier)
    if resume and (out / CONFIG).read_text(encoding='utf-8') != text:
        raise InputError(f'cannot resume: the run in {out} had other arguments (see its {CONFIG})')
    runner = build_runner(with_progress_bar(run) | dict(work_dir=str(out / RUN), resume=resume))
    runner.replaces = [] if resume else earlier
    write_text(out / CONFIG, text)
    return runner


def _train(runner: Runner) -> dict:
    """Train to the end or to the first sign of collapse, and say which it was."""
    guard = next((hook for hook in runner.hooks if isinstance(hook, HealthGuardHook)), None)
    try:
        runner.train()
        stopped = runner.train_loop.stop_reason
    except Diverged as error:
        if not (guard and guard.healthy_weights):
            raise
        guard.restore(runner)
        stopped = str(error)
    history = guard.history if guard else []
    healthy = [look['step'] for look in history if not look['problem']]
    return dict(
        steps=dict(
            planned=runner.max_iters, kept=max(healthy, default=0) if stopped else runner.iter
        ),
        stopped=stopped,
        health=history,
    )
