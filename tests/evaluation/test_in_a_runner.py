"""The dataset and the metrics, named in a config and run by the stock Runner."""

from evaluation.scenes import A, annotations
from mmengine.config import Config
from mmengine.hub import get_config
from mmengine.runner import Runner
from PIL import Image

import mmsfdaca.register  # noqa: F401


def test_save_best_survives_a_detector_that_predicts_nothing(save, tmp_path):
    (tmp_path / 'val').mkdir()
    for number in (1, 2):
        Image.new('RGB', (96, 64)).save(tmp_path / f'val/{number}.png')
    loader = dict(
        sampler=dict(type='DefaultSampler'),
        dataset=dict(
            type='LabeledDataset',
            ann_file=str(save(annotations([(1, A)], images=2))),
            pipeline=[
                dict(type='LoadImageFromFile'),
                dict(type='Resize', scale_factor=1.0),
                dict(type='LoadAnnotations'),
                dict(type='PackDetInputs'),
            ],
        ),
    )
    model = get_config('mmdet::retinanet/retinanet_r18_fpn_1x_coco.py').model
    model.backbone.update(base_channels=2, init_cfg=None)
    model.neck.update(in_channels=[2, 4, 8, 16], out_channels=4)
    model.bbox_head.update(num_classes=1, in_channels=4, feat_channels=4)
    model.test_cfg.score_thr = 1.0
    config = dict(
        default_scope='mmdet',
        work_dir=str(tmp_path / 'run'),
        experiment_name=tmp_path.name,
        model=model,
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.001)),
        train_dataloader=loader,
        train_cfg=dict(by_epoch=True, max_epochs=1),
        val_dataloader=loader,
        val_cfg={},
        val_evaluator=[dict(type=name) for name in ('APMetric', 'CenterInBoxMetric', 'FROCMetric')],
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', save_best='mAP')),
    )
    runner = Runner.from_cfg(Config(config))
    runner.train()

    assert (tmp_path / 'run/best_mAP_epoch_1.pth').exists()
    for key in ('mAP', 'AP_car', 'center_mAP', 'sensitivity_0.3', 'F1', 'AUC'):
        assert runner.message_hub.get_scalar(f'val/{key}').current() == 0
    (log,) = (tmp_path / 'run').glob('*/*.log')
    assert log.read_text().count('no predictions to score') == 1
