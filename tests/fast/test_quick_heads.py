"""`QuickHeads` against the stock methods that it stands in for."""

import copy
from pathlib import Path

import mmdet
import pytest
import torch
from fast_cases import DEVICES, as_batch, assert_same_gradients, pictures, pyramid, stock_pair
from mmengine.config import Config
from mmengine.structures import InstanceData
from toys import under

from mmsfdaca.detectors.mmdet import fast
from mmsfdaca.detectors.mmdet.detector import MMDetDetector, build_network
from mmsfdaca.detectors.mmdet.fast import predicting_quickly
from mmsfdaca.detectors.mmdet.fast.recognition import is_recognised
from mmsfdaca.detectors.precision import remembering_casts
from mmsfdaca.engine.batches import seed_everything
from mmsfdaca.models import View

BOX_HEAD = 'roi_head.bbox_head'
IGNORING = {f'train_cfg.{stage}.assigner.ignore_iof_thr': 0.5 for stage in ('rpn', 'rcnn')}
VARIANTS = {
    'usual': {},
    'ignored boxes': IGNORING,
    'other coding and losses': {
        f'{BOX_HEAD}.reg_class_agnostic': False,
        f'{BOX_HEAD}.loss_bbox': dict(type='SmoothL1Loss', beta=0.5, loss_weight=3.0),
        f'{BOX_HEAD}.loss_cls': dict(type='CrossEntropyLoss', loss_weight=0.5),
        'rpn_head.loss_cls': dict(type='CrossEntropyLoss', use_sigmoid=True, loss_weight=2.0),
        'rpn_head.bbox_coder': dict(
            type='DeltaXYWHBBoxCoder', target_means=[0.1, 0, 0, -0.1], target_stds=[1, 1, 2, 2]
        ),
    },
    'other limits': {
        'train_cfg.rpn.allowed_border': 0,
        'train_cfg.rpn_proposal.min_bbox_size': 9,
        'train_cfg.rcnn.sampler.add_gt_as_proposals': False,
        'test_cfg.rpn.nms_pre': -1,
        'test_cfg.rcnn.max_per_img': -1,
        'test_cfg.rcnn.score_thr': 0.34,
    },
    'fewer candidates at test time': {'test_cfg.rpn.nms_pre': 30},
    'adaptive pooling': {'roi_head.bbox_roi_extractor.roi_layer.sampling_ratio': 0},
    'wide layers': {f'{BOX_HEAD}.fc_out_channels': 640},
    'no proposals': {
        'test_cfg.rpn.min_bbox_size': 1000,
        'train_cfg.rpn_proposal.min_bbox_size': 1000,
    },
}
BOXES = torch.tensor([[4.0, 6, 30, 40], [20, 10, 70, 44], [50, 2, 60, 12], [0, 20, 40, 47]])


def labels(count):
    ignored = torch.tensor([False, False, False, True])
    return InstanceData(bboxes=BOXES, labels=torch.tensor([0, 1, 1, 0]), ignored=ignored)[:count]


def view(device='cpu'):
    return View.of(*as_batch(pictures((96, 64), (75, 101), (80, 48)), device).values())


def everything_from(run):
    seed_everything(0)
    losses = run.detector.network.parse_losses(run.loss([labels(4), None, labels(0)]))[1]
    rois = run.rois([BOXES.to(run.view.images[0].device)] * 3)
    (losses['loss'] + rois.features.mean()).backward()
    losses.pop('acc', None)
    rpn_alone = run.detector.network.parse_losses(run.rpn_loss([labels(4), labels(1), labels(0)]))[
        1
    ]
    assert set(rpn_alone) == {'loss', 'loss_rpn_cls', 'loss_rpn_bbox'}
    losses['rpn_alone'] = rpn_alone['loss']
    found = [dict(instances.items()) for instances in run.predict()]
    return dict(losses), vars(rois), run.proposals(), found


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', VARIANTS)
def test_quick_heads_give_the_stock_results(name, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    network = stock_pair(pyramid(VARIANTS[name]), device)[1]
    network.train(name == 'usual')  # live BatchNorm there, so that the trunk runs twice
    ours = MMDetDetector(copy.deepcopy(network))
    monkeypatch.setattr(fast, 'is_recognised', lambda _: False)
    stock = MMDetDetector(network)  # in the same layout, or rounding would change what is sampled
    assert ours.quick and not stock.quick
    quick, expected = (everything_from(net.run(view(device), True)) for net in (ours, stock))
    torch.testing.assert_close(quick, expected, rtol=1e-4, atol=1e-4)
    assert_same_gradients(ours, stock)


def test_the_switch_turns_every_fast_path_off_and_the_results_agree(monkeypatch):
    network = stock_pair(pyramid())[1].eval()
    ours = MMDetDetector(copy.deepcopy(network))
    monkeypatch.setenv('MMSFDACA_FAST', '0')
    stock = MMDetDetector(network)
    assert ours.quick and not stock.quick
    assert all(weight.is_contiguous() for weight in stock.parameters())
    results = (everything_from(net.run(view(), True)) for net in (ours, stock))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', ['usual', 'other coding and losses', 'no proposals'])
def test_quick_prediction_gives_the_stock_boxes_in_the_files_pixels(name, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    detector = stock_pair(pyramid(VARIANTS[name]), device)[1].eval()

    @torch.no_grad()
    def found():
        batch = as_batch(pictures((96, 64), (75, 101)), device)
        for image, sample in zip(*batch.values()):
            sample.set_metainfo(dict(img_shape=image.shape[1:], scale_factor=(0.5, 0.8)))
        return [dict(sample.pred_instances.cpu().items()) for sample in detector.test_step(batch)]

    expected = found()
    monkeypatch.setattr(detector.roi_head, 'predict', None)
    with predicting_quickly(detector):
        torch.testing.assert_close(found(), expected, rtol=1e-4, atol=1e-4)
    assert bool(len(expected[0]['scores'])) == (name != 'no proposals')


@pytest.mark.parametrize(
    'change',
    [
        {'train_cfg.rcnn.sampler.type': 'OHEMSampler'},
        {'train_cfg.rpn.sampler.neg_pos_ub': 5},
        {'train_cfg.rpn.pos_weight': 2},
        {'test_cfg.rcnn.nms.type': 'soft_nms'},
        {'test_cfg.rcnn.nms.class_agnostic': True},
        {
            'roi_head.bbox_roi_extractor.roi_layer': dict(
                _delete_=True, type='RoIPool', output_size=5
            )
        },
        under(BOX_HEAD, {'reg_decoded_bbox': True, 'loss_bbox.type': 'GIoULoss'}),
        under(BOX_HEAD, {'loss_cls': dict(type='CrossEntropyLoss', class_weight=[1, 2, 1])}),
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_unusual_part_takes_the_general_path(change):
    assert not is_recognised(build_network(pyramid(change)))


@pytest.mark.parametrize(
    ('name', 'recognised'),
    [('faster-rcnn', True), ('mask-rcnn', True), ('cascade-rcnn', False), ('retinanet', False)],
)
def test_which_of_mmdetections_own_detectors_are_recognised(name, recognised):
    path = Path(mmdet.__file__).parent / f'.mim/configs/_base_/models/{name}_r50_fpn.py'
    with torch.device('meta'):
        detector = build_network(Config.fromfile(path).model)
    assert is_recognised(detector) == recognised


@pytest.mark.parametrize('device', DEVICES)
def test_bf16_keeps_boxes_in_fp32_and_every_weight_learning(device):
    exact = MMDetDetector(stock_pair(pyramid(), device)[1].eval())
    lowered = copy.deepcopy(exact)
    expected = everything_from(exact.run(view(device), True))
    with remembering_casts(torch.device(device)):
        with torch.no_grad():  # casts made here must not be remembered
            lowered.run(view(device), True, torch.bfloat16).predict()
        losses, rois, proposals, found = everything_from(
            lowered.run(view(device), True, torch.bfloat16)
        )
    torch.testing.assert_close(rois, expected[1], rtol=0.05, atol=0.05)
    torch.testing.assert_close(losses['loss'], expected[0]['loss'], rtol=0.1, atol=0)
    for boxes in (proposals[0], found[0]['bboxes']):
        assert boxes.dtype == torch.float32 and not boxes.bfloat16().float().equal(boxes)
    assert all(weight.grad is not None for weight in lowered.parameters())
