"""`mmsfdaca test`."""

from pathlib import Path

from mmsfdaca.apis.running import build_runner, config_mistakes
from mmsfdaca.apis.train import default_work_dir
from mmsfdaca.config import ADAPTER, load_config
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, protect_inputs, refuse_to_overwrite


def test(
    config: PathLike,
    checkpoint: PathLike,
    work_dir: PathLike | None = None,
    cfg_options: dict | None = None,
    which: str | None = None,
    out: PathLike | None = None,
    show_dir: PathLike | None = None,
    launcher: str = 'none',
    overwrite: bool = False,
) -> dict:
    """Score a plain or a teacher-student checkpoint on the config's test set."""
    run = load_config(config, cfg_options)
    if not all(run.get(key) for key in ('model', 'test_dataloader', 'test_evaluator')):
        raise InputError(f'{config} needs model, test_dataloader and test_evaluator to be tested')
    protect_inputs([config, checkpoint], [out, show_dir])
    refuse_to_overwrite(out, show_dir, overwrite=overwrite)
    run['launcher'] = launcher
    run['work_dir'] = str(work_dir or run.get('work_dir') or default_work_dir(config))
    return run_test(run, checkpoint, which, out, show_dir)


def run_test(
    run: dict,
    checkpoint: PathLike,
    which: str | None = None,
    out: PathLike | None = None,
    show_dir: PathLike | None = None,
) -> dict:
    """Test a resolved config, on its plain detector."""
    run = dict(run, load_from=str(checkpoint), resume=False, which=which)
    run['test_cfg'] = run.get('test_cfg') or dict(type='TestLoop')
    if run['model']['type'] == ADAPTER:
        run.update(model=run['model']['detector'], custom_hooks=None)
    if out:
        evaluators = run['test_evaluator']
        evaluators = [evaluators] if isinstance(evaluators, dict) else evaluators
        run['test_evaluator'] = [*evaluators, _dump_to(Path(out))]
    if show_dir:
        folder = str(Path(show_dir).resolve())
        drawing = dict(type='DetVisualizationHook', draw=True, test_out_dir=folder)
        run['default_hooks'] = dict(run.get('default_hooks') or {}, visualization=drawing)
        run.setdefault('visualizer', dict(type='DetLocalVisualizer'))
    with config_mistakes():
        return build_runner(run, 'test_config.py').test()


def _dump_to(path: Path) -> dict:
    if path.suffix == '.json':
        return dict(type='DumpCocoResults', path=str(path))
    if path.suffix in ('.pkl', '.pickle'):
        return dict(type='DumpDetResults', out_file_path=str(path))
    raise InputError(f'--out must end in .json (COCO results) or .pkl, not {path.name}')
