import pytest
import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData

from mmsfdaca.methods.auto.artefacts import StaticArtefacts

SPECK, ELSEWHERE = [20.0, 20, 36, 36], [70.0, 40, 86, 56]


def scenes(count=20, changing=True):
    """Blotchy pictures, each with a dark speck on a clear patch."""
    torch.manual_seed(0)
    blotches = torch.rand(count if changing else 1, 1, 12, 16).expand(count, 3, -1, -1)
    images = F.interpolate(255 * blotches, (96, 128)).byte()
    images[..., 16:40, 16:40] = 160
    images[..., 24:32, 24:32] = 60
    return list(images)


def boxes(*scores, labels=(0, 0)):
    """At the speck, and then elsewhere; a score of 0 is a miss."""
    both = InstanceData(
        bboxes=torch.tensor([SPECK, ELSEWHERE]),
        scores=torch.tensor(scores),
        labels=torch.tensor(labels),
    )
    return both[both.scores > 0]


SELDOM = [boxes(0.8, 0.8)] * 5 + [boxes(0, 0)] * 15


def rescored(images, found, query):
    return StaticArtefacts.of(images, found).rescored(images[0], query).scores.tolist()


def test_a_speck_scores_its_mean_over_the_images():
    assert rescored(scenes(), SELDOM, boxes(0.9, 0.9)) == pytest.approx([0.2, 0.9])
    assert rescored(scenes(), SELDOM, boxes(0.1, 0.1)) == pytest.approx([0.1, 0.1])
    assert rescored(scenes(), SELDOM, boxes(0, 0)) == []


def test_what_is_always_found_keeps_its_score():
    assert rescored(scenes(), [boxes(0.8, 0)] * 20, boxes(0.8, 0)) == pytest.approx([0.8])


def test_another_class_or_size_of_image_is_left_alone():
    assert rescored(scenes(), SELDOM, boxes(0.9, 0, labels=(1, 1))) == pytest.approx([0.9])
    wider = torch.zeros(3, 96, 130)
    assert StaticArtefacts.of(scenes(), SELDOM).rescored(wider, boxes(0.5, 0)).scores == 0.5


def test_a_parked_car_before_a_fixed_camera_is_no_artefact():
    assert rescored(scenes(changing=False), SELDOM, boxes(0.9, 0.9)) == pytest.approx([0.9, 0.9])


def test_objects_that_pass_over_a_speck_keep_their_scores():
    images = scenes()
    for image in images[1:5]:
        image[:, 20:36, 20:36] = torch.randint(256, (4, 4)).repeat_interleave(4, 0).repeat(1, 4)
    assert rescored(images, SELDOM, boxes(0.9, 0)) == pytest.approx([0.9])


def test_too_few_images_of_one_size_show_nothing():
    images = [image[..., : 128 - at % 2] for at, image in enumerate(scenes())]
    assert StaticArtefacts.of(images, SELDOM) is None
