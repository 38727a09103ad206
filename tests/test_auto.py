import math

import numpy as np
import pytest
import torch
from mmdet.registry import TRANSFORMS
from mmengine.structures import InstanceData
from toys import tiny_detector, tiny_run

from mmsfdaca.apis.train import run_training
from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.errors import InputError
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.consensus.fusion import fuse, steadiness
from mmsfdaca.models.consensus.looks import Look, deltas_for, mixed, statistics_of
from mmsfdaca.models.passes import RoIs
from mmsfdaca.models.terms.consensus_training import distillation_loss, rungs_between
from mmsfdaca.transforms.tones import even_out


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


def test_over_the_steps_a_box_is_an_object_in_proportion_to_its_score():
    np.random.seed(0)
    thresholds = np.concatenate([rungs_between(0.1, 0.5, 2) for _ in range(2000)])
    shares = [(score > thresholds).mean() for score in (0.1, 0.2, 0.3, 0.5)]
    assert shares == pytest.approx([0, 0.25, 0.5, 1], abs=0.02)


def test_distillation_by_hand(model):
    class Student:
        detector = model.student

        def rois(self, boxes):
            return RoIs(None, 2 * torch.tensor([[3.0, 1.0]]).log(), torch.zeros(1, 4))

    judged = InstanceData(
        bboxes=torch.tensor([[0.0, 0, 10, 10]]),
        corrected=torch.tensor([[1.0, 0, 11, 10]]),  # a tenth of the width, over a std of 0.1
        probabilities=torch.tensor([[0.8, 0.2]]),  # 2 to 1 once softened
    )
    entropy = -(2 / 3 * math.log(3 / 4) + 1 / 3 * math.log(1 / 4))
    assert distillation_loss(Student(), [judged], 2).item() == pytest.approx(4 * entropy + 0.8)


def test_each_class_has_its_own_deltas():
    deltas = torch.arange(16.0).view(2, 8)
    assert deltas_for(deltas, torch.tensor([1, 0])).tolist() == [[4, 5, 6, 7], [8, 9, 10, 11]]


def test_a_mirrored_look_answers_in_the_images_own_pixels(model):
    image = torch.randint(256, (3, 64, 96), generator=torch.Generator().manual_seed(0)).byte()
    statistics = statistics_of(model.teacher)
    plain = Look(model, image, 'plain', statistics, scale=2)
    mirrored = Look(model, image.flip(-1), 'plain', statistics, scale=2, mirrored=True)
    x1, y1, x2, y2 = plain.detections.bboxes.T
    assert len(x1) and x2.max() <= 96 and y2.max() <= 64
    torch.testing.assert_close(
        mirrored.detections.bboxes, torch.stack([96 - x2, y1, 96 - x1, y2], 1)
    )
    probabilities, corrected = plain.judge(torch.tensor([[10.0, 10, 40, 30]]))
    others, reflected = mirrored.judge(torch.tensor([[56.0, 10, 86, 30]]))
    torch.testing.assert_close(others, probabilities)
    torch.testing.assert_close(reflected[:, 0], 96 - corrected[:, 2])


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


def test_the_teacher_stays_and_the_result_is_half_way_to_the_students_average(tmp_path):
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
        result[f'student.{key}'], (mean + source[key]) / 2, rtol=0, atol=1e-7
    )
    assert torch.equal(result[f'teacher.{key}'], source[key])


def test_a_detector_that_finds_nothing_is_refused(tmp_path):
    run = tiny_run(tmp_path, 'auto', {'model.detector.test_cfg.rcnn.score_thr': 1.0})
    with pytest.raises(InputError, match='finds nothing in 4 target images'):
        run_training(run)
