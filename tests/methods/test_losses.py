"""Each loss against an answer worked out by hand, or against its definition in loops."""

import itertools
from math import log

import pytest
import torch
from mmengine.structures import InstanceData
from pytest import approx
from torch import tensor

from mmsfdaca.detectors import RoIs
from mmsfdaca.methods import asfod, lpu, sed, soap
from mmsfdaca.methods.lods import alignment as lods
from mmsfdaca.methods.lods import style_net
from mmsfdaca.models.terms.adversarial import GradientReversal
from mmsfdaca.models.terms.proposals import mean_cross_entropy


def logits(*rows):
    return tensor(rows).log()


def test_gradient_reversal_is_the_identity_with_a_scaled_opposite_gradient():
    features = tensor([1.0, -2.0], requires_grad=True)
    output = GradientReversal(0.1)(features)
    (output * tensor([3.0, 5.0])).sum().backward()
    assert output.tolist() == [1, -2]
    assert features.grad.tolist() == approx([-0.3, -0.5])


def test_soft_cross_entropy():
    student, teacher = logits([0.5, 0.5], [0.25, 0.75]), tensor([[0.9, 0.1], [0.5, 0.5]])
    expected = (log(2) + (log(4) + log(4 / 3)) / 2) / 2
    assert mean_cross_entropy(student, teacher).item() == approx(expected)
    assert mean_cross_entropy(student[:0], teacher[:0]).item() == 0


def test_self_entropy():
    expected = (log(2) / 2 + (log(4) / 4 + 3 * log(4 / 3) / 4) / 2) / 2
    assert sed.self_entropy(logits([0.5, 0.5], [0.25, 0.75])).item() == approx(expected)


@pytest.mark.parametrize(
    ('costs', 'chosen', 'tried'),
    [([3, 2, 4, 1], 0.7, 3), ([1, 2, 0, 0], 0.9, 2), ([4, 3, 2, 1], 0.3, 4)],
)
def test_the_search_stops_at_the_first_minimum(costs, chosen, tried):
    table = dict(zip([0.9, 0.7, 0.5, 0.3], costs))
    assert sed.first_minimum(list(table), table.pop) == chosen
    assert len(table) == 4 - tried


def test_soap_perturbs_towards_the_domain_image():
    image, domain = torch.full((3, 2, 5), 100, dtype=torch.uint8), torch.full((3, 4, 4), 200.0)
    assert torch.equal(soap.perturbed(image, domain, keep=0.8), torch.full_like(image, 120))


def test_soap_labels_the_teacher_one_and_the_student_zero():
    teacher, student = tensor([0.8, 0.5]).logit(), tensor([0.25]).logit()
    expected = -(log(0.8) + log(0.5)) / 2 - log(0.75)
    assert soap.image_loss(teacher, student).item() == approx(expected)
    teacher, student = logits([0.2, 0.8], [0.5, 0.5]), logits([0.75, 0.25], [0.75, 0.25])
    assert soap.instance_loss(teacher, student).item() == approx(expected)


def graph_loss_in_loops(student_nodes, teacher_nodes, links):
    a, b = (
        [[float(x @ y / x.norm() / y.norm()) for y in nodes] for x in nodes]
        for nodes in (student_nodes, teacher_nodes)
    )
    p = torch.eye(len(a)) + links / 2
    p = (p / p.sum()).tolist()
    return sum(
        (a[i][k] * log(a[i][k] / b[j][m]) - a[i][k] + b[j][m]) * p[i][j] * p[k][m]
        for i, j, k, m in itertools.product(range(len(a)), repeat=4)
    )


def test_lods_graph_loss_by_hand():
    student, teacher = tensor([[1, 0.5], [0.5, 1]]), tensor([[1, 0.25], [0.25, 1]])
    expected = 2 * (0.5 * log(2) - 0.5 + 0.25) / 4
    assert lods.graph_loss(student, teacher).item() == approx(expected, abs=1e-6)


def test_lods_image_graph_has_a_node_for_each_position():
    student, teacher = torch.rand(2, 1, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    expected = graph_loss_in_loops(*(m.reshape(3, 4).T for m in (student, teacher)), tensor(0.0))
    assert lods.image_loss(student, teacher).item() == approx(expected, abs=1e-6)


def test_lods_instance_graph_links_confident_proposals_of_one_foreground_class():
    features = torch.rand(2, 5, 3, generator=torch.Generator().manual_seed(0))
    scores = tensor([[4.0, 0, 0], [4, 1, 0], [1, 0, 0], [0, 0, 4], [0, 1, 5]])
    learnt, taught = RoIs(features[0], scores.flip(0) / 2, None), RoIs(features[1], scores, None)
    links = torch.zeros(5, 5)
    links[:2, :2] = tensor([[1, 4 / 17**0.5], [4 / 17**0.5, 1]])
    nodes = [
        [torch.outer(row.softmax(0), f).flatten() for row, f in zip(rois.logits, rois.features)]
        for rois in (learnt, taught)
    ]
    expected = graph_loss_in_loops(*nodes, links)
    assert lods.instance_loss(learnt, taught, 0.8).item() == approx(expected, abs=1e-5)


def test_lods_label_loss_keeps_confident_background_and_drops_doubt():
    teacher = logits([0.9, 0.1], [0.6, 0.4], [0.15, 0.85])
    student = logits([0.5, 0.5], [0.01, 0.99], [0.75, 0.25])
    assert lods.label_loss(student, teacher, 0.8).item() == approx((log(2) + log(4)) / 2)


def test_lods_style_loss():
    restyled = style_net.moments(tensor([[[[1.0, 3.0]]]]))  # mean 2, deviation 1
    style, content = tensor([[[3.0]], [[3.0]]]), tensor([[[0.0]], [[1.0]]])
    expected = 50 * (1 + 4) + (4 + 0)
    assert style_net.moment_loss(restyled, style, content).item() == approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ('domain', 'squares', 'focal'),
    [(0, (0.25 + 0.64) / 2, 0.75**3 * log(4)), (1, (0.25 + 0.04) / 2, 0.25**3 * log(4 / 3))],
)
def test_asfod_domain_loss(domain, squares, focal):
    loss = asfod.domain_loss(tensor([0.5, 0.8]).logit(), logits([0.25, 0.75]), domain)
    assert loss.item() == approx((squares + focal) / 2)


def test_asfod_variance():
    probabilities = tensor([[[0.2, 0.8], [0.5, 0.5]], [[0.6, 0.4], [0.5, 0.5]]])
    deltas = tensor([[[0.0, 0], [0, 0]], [[2, 4], [9, 9]]])
    variance = asfod.detection_variance(probabilities, deltas)
    assert variance.item() == approx((0.04 + 0.04) * (1 + 4))


def test_asfod_takes_high_variance_for_source_like_and_leaves_no_half_empty():
    indices, variances = tensor([7, 8, 9, 5, 6]), tensor([1.0, 4, 9, 2, 3])
    assert asfod.split(indices, variances, 0.4) == ([9, 8], [6, 5, 7])
    assert asfod.split(indices[:2], variances[:2], 0.2) == ([8], [7])


def detections(*rows):
    table = tensor(rows)
    boxes = torch.stack([table[:, 0], table[:, 0] * 0, table[:, 0] + 10, table[:, 0] * 0 + 10], 1)
    return InstanceData(bboxes=boxes, scores=table[:, 1], labels=table[:, 2].long())


def test_asfod_labels_are_suppressed_and_capped_within_each_class():
    found = detections([40, 0.85, 0], [0, 0.99, 0], [4, 0.95, 0], [20, 0.9, 0], [0, 0.81, 1])
    kept = asfod.SparseLabels(0.8, per_class=2).thinned(found)
    assert kept.scores.tolist() == approx([0.99, 0.9, 0.81])


def test_lpu_takes_the_proposals_that_match_a_box_between_the_thresholds():
    found = detections([0, 0.9, 0], [20, 0.5, 0], [40, 0.05, 0])
    proposals = detections(*([x, 1.0, 0] for x in (0, 20, 23, 24, 40))).bboxes
    # A shift of 3 leaves an IoU of 7/13, and one of 4 leaves 6/14.
    assert lpu.near_doubtful_boxes(proposals, found, 0.1, 0.8, 0.5)[:, 0].tolist() == [20, 23]
