import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from sklearn.metrics import average_precision_score
from toys import tiny_detector

from mmsfdaca.detectors import RoIs, View
from mmsfdaca.evaluation import coco_ap
from mmsfdaca.methods.auto.agreement import Agreement, agreement
from mmsfdaca.methods.auto.calibration import Calibration, with_chances
from mmsfdaca.methods.auto.corrections import Correction, mixed, predict_view
from mmsfdaca.methods.auto.decision import Candidate, decide
from mmsfdaca.methods.auto.fusion import Consistency, fuse
from mmsfdaca.methods.auto.held_out import HeldOutSampler, split
from mmsfdaca.methods.auto.labeler import Consensus
from mmsfdaca.methods.auto.soft_rois import deltas_for, soft_roi_loss, soft_targets
from mmsfdaca.methods.auto.step_size import change
from mmsfdaca.methods.auto.tones import even_out
from mmsfdaca.methods.auto.training import sampled_labels
from mmsfdaca.methods.auto.trial import Trial, rank
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.run import shuffled
from mmsfdaca.transforms.scene import with_fields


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
    assert fused.bboxes[:, 0].tolist() == pytest.approx([0.2, 50, 0])  # 2 x 0.09 / 0.9
    assert fused.unconfirmed.tolist() == pytest.approx([0, 0.6, 0.45])
    assert not len(fuse([found(), found()]).unconfirmed)
    assert not fuse([found((0, 0.9, 0))]).unconfirmed.any()  # there is no other view to ask


def test_a_view_has_less_say_about_objects_that_it_shows_too_small():
    views = [found((0, 0.9, 0)), found()]
    # Areas of 400 and 100 pixels, so weights of 16 and 1.
    assert fuse(views, [2, 1]).scores.item() == pytest.approx(0.9 * 16 / 17)
    assert fuse(views, [1, 2]).scores.item() == pytest.approx(0.9 / 17)
    assert fuse(views, [8, 4]).scores.item() == pytest.approx(0.45)  # both are large enough


def labelled(*rows):
    """Pseudo-labels from rows of left, chance and class."""
    return with_fields(boxes := found(*rows), chances=boxes.scores)


def test_consistency_by_hand():
    both = Consistency.of([[found((0, 1.0, 0), (50, 0.5, 1)), found((1, 0.5, 0))]])
    # Class 0: each side keeps 0.5 squared, out of 1 + 0.25. Class 1 is seen only once.
    assert (both.shared.tolist(), both.total.tolist()) == ([0.5, 0], [1.25, 0.25])
    assert both.share == pytest.approx(0.4 * (1.25 / 9.25) / (1.25 / 9.25 + 0.25 / 8.25))
    assert both.merit == pytest.approx(math.log(1 + 0.5 * 0.4 / 8))
    nothing = Consistency.of([[found(), found()]])
    assert (nothing.share, nothing.merit) == (0, 0)


def test_change_counts_moved_boxes_and_changed_scores():
    box = [found((0, 1.0, 0))]
    assert change(box, box) == 0
    assert change(box, [found((2.5, 1.0, 0))]) == pytest.approx(1 - 7.5 / 12.5)
    assert change(box, [found((0, 0.5, 0))]) == pytest.approx(1 - 0.5 / 1.25)


def test_a_correction_does_not_win_by_making_the_detector_fire():
    def result(shared, total):
        return Consistency(torch.tensor([shared]), torch.tensor([total]))

    plain, firing = Correction(), Correction(target_share=1.0)
    trial = {
        plain: result(10.0, 20.0),
        firing: result(100.0, 500.0),
        Correction('evened'): result(14.0, 28.0),
        Correction('inverted'): result(1.0, 2.0),
    }
    assert trial[firing].merit > trial[Correction('evened')].merit
    assert rank(trial) == [Correction('evened'), plain]


def test_only_the_better_share_of_the_statistics_gets_views():
    plain, half, full = (Correction(target_share=share) for share in (0, 0.5, 1))
    masses = {plain: 10.0, half: 14.0, full: 12.0}
    trial = {own: Consistency(*torch.tensor([[mass], [2 * mass]])) for own, mass in masses.items()}
    assert rank(trial) == [half, plain]


def sees_its_object(image, scale):
    return [(30, 0.9, 0)] if image.float().std() else []


def sees_a_corner(image, scale):
    return [(0, 0.5, 0)]


def scatters(image, scale):
    return [(100 * scale, 0.9, 0)]


@pytest.mark.parametrize(
    ('habits', 'expected'),
    [
        ([], False),
        ([scatters], False),
        ([sees_a_corner], False),
        ([sees_its_object], True),
        ([sees_its_object, sees_a_corner], True),
    ],
)
def test_only_boxes_that_come_twice_and_not_in_a_blank_are_objects(habits, expected):
    def predict(images, correction, scale, mirrored):
        return [found(*(row for habit in habits for row in habit(own, scale))) for own in images]

    picture = torch.arange(48, dtype=torch.uint8).reshape(3, 4, 4) % 16
    images = SimpleNamespace(map=lambda work, at, _: work(View([picture] * len(at), [])))
    outcome = Trial(predict, images, np.arange(20), 8).run([Correction()])
    assert outcome == ([Correction()], expected)


def test_calibration_by_hand():
    boxes = found((0, 0.8, 0), (20, 0.4, 0), (40, 0.2, 1))
    calibration = Calibration.of([boxes, found()])
    typical = (0.512 + 0.064 + 0.008) / (0.64 + 0.16 + 0.04)
    assert calibration.relative(found((0, 0.2, 1), (0, 0.4, 7))).scores.tolist() == pytest.approx(
        [0.2 / typical, 0.4 / typical]
    )
    rarities = calibration.rarities(torch.tensor([0, 7]))
    assert rarities.tolist() == pytest.approx([1 / (0.8 * 32 + 1), 1])


@pytest.mark.parametrize(
    'noise, floor', [([], 0), ([0.05], 0), ([0.2, 0.3, 0.7], 0.3 - 0.08), ([0.7], 0.4)]
)
def test_the_floor_brings_the_noise_down_to_a_tenth_of_the_typical_score(noise, floor):
    unconfirmed = torch.tensor([0.0, *noise])
    boxes = with_fields(found(*[(0, 0.8, 0)] * len(unconfirmed)), unconfirmed=unconfirmed)
    calibration = Calibration.above_noise([boxes], 0.1)
    assert (calibration.floor, calibration.typical) == pytest.approx((floor, 0.8 - floor))
    relative = calibration.relative(found((0, 0.8, 0), (0, floor / 2, 0)))
    assert relative.scores.tolist() == pytest.approx([1, 0])


def test_relative_scores_do_not_depend_on_the_detectors_scale():
    boxes = found((0, 0.8, 0), (20, 0.4, 0), (40, 0.2, 1))
    shy = with_fields(boxes, scores=boxes.scores / 10)
    torch.testing.assert_close(*(Calibration.of([b]).relative(b).scores for b in (boxes, shy)))


def test_the_labeler_opens_the_state_that_0_6_0_stored(model):
    stored = dict(typical={0: 0.9, 1: 0.3}, overall=0.8, masses={0: 5.0, 1: 1.0}, floor=0.1)
    state = model.labeler.get_extra_state() | dict(calibration=stored)
    del state['artefacts']
    (labeler := Consensus()).set_extra_state(state)
    assert (labeler.calibration, labeler.artefacts) == (
        Calibration(0.8, stored['masses'], 0.1),
        None,
    )


def test_an_object_has_one_class():
    boxes = found((0, 0.4, 0), (1, 0.55, 1), (20, 0.05, 0), (40, 0.9, 0))
    assert with_chances(boxes, (0.1, 0.7), 0.6).chances.tolist() == pytest.approx([0, 0.75, 0, 1])


@pytest.mark.parametrize(
    'other, chance',
    [
        ((5, 0.4, 0), 1 / 3),  # half within its own class, so odds of 1 become 1/2
        ((5, 0.4, 1), 2 / 5),  # another class counts by IoU, here 1/3
        ((5, 0.8, 0), 1),
        ((10, 0.4, 0), 1 / 2),
    ],
)
def test_a_surer_box_explains_a_doubtful_one_away(other, chance):
    chances = with_chances(found(other, (0, 0.9, 0)), (0.1, 0.7), 0.6).chances
    assert chances.tolist() == pytest.approx([chance, 1])


def test_a_part_of_a_sure_object_has_no_chance_unless_it_is_sure_too():
    boxes = found((0, 0.9, 0), (0, 0.4, 0), (0, 0.8, 0))
    boxes.bboxes[1:] = torch.tensor([[0.0, 0, 4, 4], [6, 6, 10, 10]])
    assert with_chances(boxes, (0.1, 0.7), 0.6).chances.tolist() == pytest.approx(
        [1, 0, 1], abs=1e-6
    )
    assert not len(with_chances(found(), (0.1, 0.7), 0.6))


@pytest.mark.parametrize('images', [1, 4, 10, 60, 5000])
def test_no_rank_trains_on_a_held_out_image(images):
    training, held_out = split(images)
    assert len({*training, *held_out}) == len(training) + len(held_out)
    expected = {1: (1, 0), 4: (2, 2), 10: (5, 5), 60: (50, 10), 5000: (4700, 300)}
    assert (len(training), len(held_out)) == expected[images]
    assert training.tolist() == shuffled(images)[: len(training)].tolist()  # what preparation sees
    assert sorted(HeldOutSampler(range(images), seed=3)) == sorted(training)


def leading(name, lead, with_teacher=50, share=1, source=40, looseness=10):
    """A candidate that is this far ahead of the source's score."""
    resampled = np.linspace(30, 50, 99) + lead
    score = source + np.mean(lead)
    return Candidate(name, score, resampled, score - looseness, with_teacher, share)


def test_a_winner_must_be_clearly_ahead_of_the_source():
    source, erratic = leading('source', 0), leading('erratic', np.tile([20, 50, -10], 33))
    assert decide(source, leading('slight', 2.9), erratic)[0] == 'source'
    winner, reason = decide(source, leading('good', 4), leading('best', 5), erratic)
    assert winner == 'best' and "45.0, against the source's 40.0" in reason


def test_tight_boxes_decide_among_the_clear_leaders_and_qualify_none():
    source, blend = leading('source', 0), leading('blend', 8)
    assert decide(source, blend, leading('trained', 9, looseness=12))[0] == 'blend'
    assert decide(source, leading('slight', 1, looseness=0), blend)[0] == 'blend'


def test_a_lead_does_not_count_far_from_the_teacher():
    source, astray = leading('source', 0), leading('trained', 20, with_teacher=39)
    assert decide(source, leading('blend', 5, with_teacher=41), astray)[0] == 'blend'
    winner, reason = decide(source, astray)
    assert winner == 'source' and 'strayed' in reason


@pytest.mark.parametrize(('gain', 'winner'), [(1.4, 'source'), (1.6, 'half'), (3.1, 'trained')])
def test_half_of_the_change_needs_half_of_the_margin(gain, winner):
    half = leading('half', gain, share=0.5, source=95, looseness=11)
    changed = half, leading('trained', gain, source=95)
    assert decide(leading('source', 0, source=95), *changed)[0] == winner


@pytest.mark.parametrize(('gain', 'winner'), [(3.7, 'source'), (4.1, 'half')])
def test_a_weak_detector_must_gain_more_than_its_head_start(gain, winner):
    assert decide(leading('source', 0), leading('half', gain, share=0.5))[0] == winner


def score(detections, labels, counts=None):
    return Agreement.of(detections, labels).score(np.array([counts or [1] * len(labels)]))[0]


def test_agreement_by_hand():
    labels = [labelled((0, 1.0, 0), (20, 0.5, 0))]
    # A hit, a repeat of it, and a hit on the doubtful one at a precision of 1.5 / 3.
    detections = [found((0, 0.9, 0), (1, 0.8, 0), (20, 0.7, 0), (0, 0.99, 1))]
    assert score(detections, labels) == pytest.approx(100 * (1 + 0.5 * 0.5) / 1.5)
    assert score([found()], labels) == score(detections, [labelled()]) == 0


def test_a_loose_box_agrees_at_only_some_of_cocos_thresholds():
    labels, shifted = [labelled((0, 1.0, 0))], [found((2, 0.9, 0))]  # an IoU of 8 / 12
    assert agreement(shifted, labels) == pytest.approx(100)
    assert agreement(shifted, labels, coco_ap.IOUS) == pytest.approx(40)


@pytest.mark.parametrize('seed', range(5))
def test_agreement_with_sure_labels_is_ap_and_firing_more_cannot_raise_it(seed):
    rng = np.random.default_rng(seed)
    real, scores = rng.random((3, 20)) < 0.5, rng.random((3, 20))
    labels = [labelled(*((20 * at, 1.0, 0) for at in np.flatnonzero(own))) for own in real]
    rows = [[(20 * at, float(value), 0) for at, value in enumerate(own)] for own in scores]
    plain = score([found(*own) for own in rows], labels, [2, 0, 1])
    expected = average_precision_score(real[[0, 0, 2]].ravel(), scores[[0, 0, 2]].ravel())
    assert plain == pytest.approx(100 * expected)

    louder = [found(*((left, value**0.1, 0) for left, value, _ in own)) for own in rows]
    assert score(louder, labels, [2, 0, 1]) == pytest.approx(plain)
    extra = [(at, float(rng.random()), 0) for at in range(400, 600, 20)]
    assert score([found(*own, *extra) for own in rows], labels, [2, 0, 1]) < plain


def test_mixed_statistics_by_hand():
    source, target = ([(torch.tensor([m]), torch.tensor([v]))] for m, v in [(0.0, 1.0), (4.0, 9.0)])
    [(mean, variance)] = mixed(source, target, 0.5)
    assert (mean.item(), variance.item()) == (2, 4)


def test_over_the_steps_a_box_is_an_object_as_often_as_its_chance_says():
    np.random.seed(0)
    labels = [labelled((0, 0.0, 0), (20, 0.25, 1), (40, 0.5, 2), (60, 1.0, 3))]
    drawn = [own.labels for _ in range(500) for [own] in sampled_labels(labels, 2)]
    assert (torch.cat(drawn).bincount() / 1000).tolist() == pytest.approx(
        [0, 0.25, 0.5, 1], abs=0.03
    )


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


def test_a_mirrored_view_answers_in_the_images_own_pixels(model):
    image = torch.randint(256, (3, 64, 96), generator=torch.Generator().manual_seed(0)).byte()
    [plain] = predict_view(model, 'teacher', [image], scale=2)
    [mirrored] = predict_view(model, 'teacher', [image.flip(-1)], scale=2, mirrored=True)
    x1, y1, x2, y2 = plain.bboxes.T
    assert len(x1) and x2.max() <= 96 and y2.max() <= 64
    torch.testing.assert_close(mirrored.bboxes, torch.stack([96 - x2, y1, 96 - x1, y2], 1))


def test_evening_out_lifts_faint_detail_and_leaves_a_flat_image():
    stripes = (200 + 4 * (torch.arange(48) % 2)).byte().expand(3, 48, 48)
    assert even_out(stripes).float().std() == pytest.approx(3 * 2, abs=0.6)
    assert (even_out(torch.full((3, 5, 7), 90).byte()).float() - 90).abs().max() <= 1
