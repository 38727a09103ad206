import copy
import math

import numpy as np
import pytest
import torch
from mmdet.registry import TRANSFORMS
from mmengine.structures import InstanceData
from toys import tiny_detector, tiny_run, write_config

import mmsfdaca
from mmsfdaca.apis.train import run_training
from mmsfdaca.checkpoint import read_checkpoint, write_checkpoint
from mmsfdaca.detectors import RoIs
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto.consensus_training import rungs_between
from mmsfdaca.methods.auto.fusion import fuse, steadiness
from mmsfdaca.methods.auto.looks import distance, look, mixed, statistics_of
from mmsfdaca.methods.auto.soft_rois import deltas_for, soft_roi_loss, soft_targets
from mmsfdaca.methods.auto.tones import even_out
from mmsfdaca.models import SourceFreeDetector


def found(*rows):
    """Detections from rows of left, score and class; every box is 10 by 10."""
    left, scores, labels = torch.tensor(rows).reshape(-1, 3).T
    boxes = torch.stack([left, 0 * left, left + 10, 0 * left + 10], dim=1)
    return InstanceData(bboxes=boxes, scores=scores, labels=labels.long())


@pytest.fixture(scope='module')
def model():
    torch.manual_seed(0)
    terms = dict(consensus=dict(type='ConsensusTraining'))
    return SourceFreeDetector(tiny_detector(), dict(type='Consensus'), terms, precision='fp32')


def test_fusion_by_hand():
    fused = fuse([found((0, 0.9, 0), (50, 0.6, 0)), found((2, 0.3, 0), (0, 0.45, 1)), found()])
    assert fused.labels.tolist() == [0, 0, 1]
    assert fused.scores.tolist() == pytest.approx([0.4, 0.2, 0.15])
    assert fused.bboxes[:, 0].tolist() == pytest.approx([0.5, 50, 0])
    assert not len(fuse([found(), found()]))


def test_steadiness_by_hand():
    pair = [found((0, 1.0, 0), (50, 0.5, 1)), found((1, 0.5, 0))]
    # Class 0: each side keeps 0.5 squared, out of 1 + 0.25. Class 1 is seen only once.
    mass, share = steadiness([pair], 2)
    assert (mass.tolist(), share.tolist()) == ([0.5, 0], pytest.approx([0.4, 0]))


def test_mixed_statistics_by_hand():
    source, target = ([(torch.tensor([m]), torch.tensor([v]))] for m, v in [(0.0, 1.0), (4.0, 9.0)])
    [(mean, variance)] = mixed(source, target, 0.5)
    assert (mean.item(), variance.item()) == (2, 4)
    assert distance(source, target) == pytest.approx(2, abs=1e-4)  # (4, 2) over the root of 5


def test_over_the_steps_a_box_is_an_object_in_proportion_to_its_score():
    np.random.seed(0)
    thresholds = np.concatenate([rungs_between(0.1, 0.5, 2) for _ in range(2000)])
    shares = [(score > thresholds).mean() for score in (0.1, 0.2, 0.3, 0.5)]
    assert shares == pytest.approx([0, 0.25, 0.5, 1], abs=0.02)


def test_soft_targets_by_hand():
    labels = found((0, 0.5, 0), (1, 0.25, 0), (50, 1.0, 0), (51, 1.0, 1))
    boxes = found((2, 1, 0), (51, 1, 0), (4.5, 1, 0)).bboxes  # the last overlaps none by half
    targets, lifted = soft_targets(boxes, labels, 2), 0.5**0.7
    expected = [[lifted, 0, 1 - lifted], [0.5, 0.5, 0], [0, 0, 1]]
    torch.testing.assert_close(targets.probabilities, torch.tensor(expected))
    assert targets.bboxes[:, 0].tolist() == [0, 51, 4.5]
    assert targets.labels[:2].tolist() == [0, 1]
    assert targets.weights.tolist() == pytest.approx([lifted, 1, 0])
    assert soft_targets(boxes, found(), 2).probabilities.tolist() == [[0, 0, 1]] * 3


def test_the_soft_loss_by_hand(model):
    class Student:
        detector = model.student

        def proposals(self):
            return [found((1, 1, 0), (50, 1, 0)).bboxes]

        def rois(self, boxes):
            odds = torch.ones(3, self.detector.roi_head.bbox_head.num_classes + 1) * 1e-9
            odds[:, 0], odds[:, -1] = 3, 1
            return RoIs(None, odds.log(), torch.zeros(3, 4))

    # The label is a third proposal. The first is off by a tenth of its width, over a std of 0.1.
    entropy = -(2 * math.log(3 / 4) + math.log(1 / 4))
    loss = soft_roi_loss(Student(), [found((0, 1.0, 0))])
    assert loss.item() == pytest.approx((entropy + 2 * 1) / 3)


def test_each_class_has_its_own_deltas():
    deltas = torch.arange(16.0).view(2, 8)
    assert deltas_for(deltas, torch.tensor([1, 0])).tolist() == [[4, 5, 6, 7], [8, 9, 10, 11]]


def test_a_mirrored_look_answers_in_the_images_own_pixels(model):
    image = torch.randint(256, (3, 64, 96), generator=torch.Generator().manual_seed(0)).byte()
    statistics = statistics_of(model.teacher)
    plain = look(model, image, 'plain', statistics, scale=2)
    mirrored = look(model, image.flip(-1), 'plain', statistics, scale=2, mirrored=True)
    x1, y1, x2, y2 = plain.bboxes.T
    assert len(x1) and x2.max() <= 96 and y2.max() <= 64
    torch.testing.assert_close(mirrored.bboxes, torch.stack([96 - x2, y1, 96 - x1, y2], 1))


def test_evening_out_lifts_faint_detail_and_leaves_a_flat_image():
    stripes = (200 + 4 * (torch.arange(48) % 2)).byte().expand(3, 48, 48)
    assert even_out(stripes).float().std() == pytest.approx(3 * 2, abs=0.6)
    assert (even_out(torch.full((3, 5, 7), 90).byte()).float() - 90).abs().max() <= 1


def test_flip_and_rescale_moves_boxes_with_the_image():
    np.random.seed(0)
    results = dict(img=np.zeros((10, 20, 3), np.uint8), gt_bboxes=np.array([[0.0, 0, 5, 5]]))
    transform = TRANSFORMS.build(dict(type='FlipAndRescale', scales=(2, 2)))
    seen = {tuple(transform(results)['gt_bboxes'][0]) for _ in range(10)}
    assert seen == {(0, 0, 10, 10), (30, 0, 40, 10)}


def test_the_teacher_stays_and_the_result_is_most_of_the_way_to_the_students_average(tmp_path):
    steps = {'custom_hooks': [], 'default_hooks.checkpoint.max_keep_ckpts': -1}
    short = {'train_cfg.epoch_length': 1, 'train_cfg.max_epochs': 3}
    run_training(tiny_run(tmp_path / 'steps', 'auto', short | steps))
    run = tiny_run(
        tmp_path / 'mean',
        'auto',
        short | {'custom_hooks.0.memory': 1, 'custom_hooks.1.steady_shares': (1.1, 1.2)},
    )
    result = run_training(run).model.state_dict()
    key = 'rpn_head.rpn_cls.weight'
    each = [read_checkpoint(path)['state_dict'] for path in tmp_path.glob('steps/run/*.pth')]
    mean = torch.stack([weights[f'student.{key}'] for weights in each]).mean(dim=0)
    assert len(each) == 3 and not torch.equal(each[0][f'student.{key}'], each[1][f'student.{key}'])
    source = read_checkpoint(run['load_from'])['state_dict']
    torch.testing.assert_close(
        result[f'student.{key}'], 0.7 * mean + 0.3 * source[key], rtol=0, atol=1e-7
    )
    assert torch.equal(result[f'teacher.{key}'], source[key])


def test_a_detector_that_finds_nothing_is_refused(tmp_path):
    run = tiny_run(tmp_path, 'auto', {'model.detector.test_cfg.rcnn.score_thr': 1.0})
    with pytest.raises(InputError, match='finds nothing in 4 target images'):
        run_training(run)


def test_an_unsteady_detector_on_its_own_domain_comes_back_unchanged(tmp_path):
    """The source's statistics are made those of the images, as training on them would."""
    run = tiny_run(tmp_path, 'adabn')
    own = run_training(run).model.student.state_dict()
    write_checkpoint(tmp_path / 'own.pth', dict(read_checkpoint(run['load_from']), state_dict=own))
    config, images = write_config(run, tmp_path / 'own.py'), tmp_path / 'images'
    unsteady = {'custom_hooks.1.steady_shares': (1.1, 1.2), 'model.precision': 'fp32'}

    def adapted(checkpoint, out):
        return mmsfdaca.adapt(config, checkpoint, images, out, iters=9, cfg_options=unsteady)

    summary = adapted(tmp_path / 'own.pth', tmp_path / 'same')
    assert 'match the detector' in summary['stopped'] and summary['steps']['kept'] == 0
    weights = read_checkpoint(summary['checkpoint'])['state_dict']
    assert all(torch.equal(weights[key], own[key]) for key in own if 'num_batches' not in key)
    assert 'match the detector' not in str(adapted(run['load_from'], tmp_path / 'other')['stopped'])


def test_the_labelers_state_from_the_first_release_opens(model):
    stored = dict(lenses=[('evened', 0.0)], statistics={0.0: []}, scores=(0.9, 0.5))
    upgraded = copy.deepcopy(model)
    upgraded.load_state_dict(model.state_dict() | {'labeler._extra_state': stored})
    assert upgraded.labeler.get_extra_state() == dict(stored, masses={}, shifted=True)
    assert upgraded.labeler.rarities(torch.tensor([0, 1])).tolist() == [1, 1]
