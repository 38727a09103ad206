"""`mmsfdaca test`."""

from contextlib import nullcontext
from pathlib import Path

from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torchvision.ops import box_convert

from mmsfdaca.apis.running import build_runner, runs_a_model
from mmsfdaca.apis.train import default_work_dir
from mmsfdaca.coco import as_results
from mmsfdaca.compat.launchers import is_first_process
from mmsfdaca.config import ADAPTER, config_files, load_config
from mmsfdaca.config.loading import files_named
from mmsfdaca.datasets.images import read_image
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike, owning, protect_inputs, refuse_to_overwrite
from mmsfdaca.report.pictures import SHOWN_SCORE, draw, save_picture

DUMPED_CONFIG = 'test_config.py'


@runs_a_model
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
    *,
    device: str | None = None,
) -> dict:
    """Score a plain or a teacher-student checkpoint on the config's test set."""
    run = load_config(config, cfg_options)
    if not all(run.get(key) for key in ('model', 'test_dataloader', 'test_evaluator')):
        raise InputError(f'{config} needs model, test_dataloader and test_evaluator to be tested')
    run['launcher'] = launcher
    run['work_dir'] = str(work_dir or run.get('work_dir') or default_work_dir(config))
    read = [*config_files(config, run), checkpoint, *files_named(run)]
    # The runner's copy of the config must not land on the config itself, or on a base of it.
    protect_inputs(read, [out, show_dir, Path(run['work_dir'], DUMPED_CONFIG)])
    runner = build_tester(run, checkpoint, which, out)
    data = runner.test_dataloader.dataset
    protect_inputs((data.get_data_info(i)['img_path'] for i in range(len(data))), [out, show_dir])
    if first := is_first_process(launcher):
        refuse_to_overwrite(out, show_dir, overwrite=overwrite)
    if show_dir:
        runner.register_hook(_DrawingHook(Path(show_dir)))
    with owning(show_dir) if first and show_dir else nullcontext():
        return runner.test()


def build_tester(
    run: dict, checkpoint: PathLike, which: str | None = None, out: PathLike | None = None
) -> Runner:
    """A runner that tests a resolved config, on its plain detector."""
    run = dict(run, load_from=str(checkpoint), resume=False, which=which)
    run['test_cfg'] = run.get('test_cfg') or dict(type='TestLoop')
    if run['model']['type'] == ADAPTER:
        run.update(model=run['model']['detector'], custom_hooks=None)
    if out:
        evaluators = run['test_evaluator']
        evaluators = [evaluators] if isinstance(evaluators, dict) else evaluators
        run['test_evaluator'] = [*evaluators, _dump_to(Path(out), run['test_dataloader'])]
    return build_runner(run, DUMPED_CONFIG)


def _dump_to(path: Path, loader: dict) -> dict:
    if path.suffix == '.json':
        coco = [file for file in files_named(loader) if file.suffix == '.json']
        return dict(
            type='DumpCocoResults', path=str(path), ann_file=str(coco[-1]) if coco else None
        )
    if path.suffix in ('.pkl', '.pickle'):
        return dict(type='DumpDetResults', out_file_path=str(path))
    raise InputError(f'--out must end in .json (COCO results) or .pkl, not {path.name}')


class _DrawingHook(Hook):
    """Draws true and predicted boxes. MMDetection's hook reads no DICOM, and signs nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: SampleList = ()
    ) -> None:
        classes = runner.test_dataloader.dataset.metainfo['classes']
        for sample in outputs:
            found = sample.pred_instances[sample.pred_instances.scores >= SHOWN_SCORE].cpu()
            results = as_results(found.bboxes, found.scores, found.labels, classes, 0, '')
            true = get_box_tensor(sample.get('gt_instances', {}).get('bboxes', found.bboxes[:0]))
            truth = [dict(bbox=box) for box in box_convert(true, 'xyxy', 'xywh').tolist()]
            name = Path(sample.img_path).name
            name += '' if name.lower().endswith(('.jpg', '.jpeg', '.png')) else '.jpg'
            save_picture(draw(read_image(sample.img_path), results, truth), self.folder / name)
