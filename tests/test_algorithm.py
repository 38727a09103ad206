"""The shipped recipe, fast paths and all, against Algorithm 1 written from stock calls."""

import literal
import numpy as np
import pytest
import torch
from fast_cases import (
    DETECTORS,
    DEVICES,
    adapter,
    as_batch,
    assert_same_gradients,
    pictures,
    stock_pair,
)

from mmsfdaca.engine.batches import seed_everything
from mmsfdaca.transforms import photometric

ONE = [(96, 64)]
MIXED = [(96, 64), (75, 101), (130, 47)]


@pytest.fixture(autouse=True)
def true_fp32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)


def detector(name):
    """With whole-pixel anchors; otherwise a label's last bit decides which anchors tie for it."""
    config = DETECTORS[name]()
    if 'rpn_head' in config:
        config['rpn_head']['anchor_generator']['ratios'] = [0.25, 1, 4]
    return config


def recolour(tile):
    """DACA's colour chain on the package's pixel functions, since OpenCV rounds differently."""
    image = torch.from_numpy(tile).permute(2, 0, 1)
    if np.random.random() < 0.5:
        image = photometric.mean_blur(image)
    if np.random.random() < 0.5:
        image = photometric.colour_jitter(image, 0.2, 0.2)
    if np.random.random() < 0.5:
        image = photometric.pixelate(image, np.random.uniform(0.5, 0.99))
    if np.random.random() < 0.5:
        image = photometric.gain_and_offset(image, *np.random.uniform([0.9, -0.1], [1.1, 0.1]))
    return image.permute(1, 2, 0).numpy()


def compare(config, networks, images, threshold, seed=0):
    teacher, student = networks
    model = adapter(config, teacher, student, threshold)
    seed_everything(seed)
    losses = model(**model.data_preprocessor(as_batch(images)), mode='loss')
    total = model.parse_losses(losses)[0]
    total.backward()
    seed_everything(seed)
    expected = literal.total_loss(teacher, student, images, threshold, recolour)
    expected.backward()

    assert total.item() == pytest.approx(expected.item(), rel=1e-5)
    assert_same_gradients(model.student, student)
    torch.testing.assert_close(model.student.state_dict(), student.state_dict())
    assert all(weight.grad is None for weight in model.teacher.parameters())
    return losses


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('sizes', [ONE, MIXED], ids=['one image', 'mixed sizes'])
@pytest.mark.parametrize('name', DETECTORS)
def test_loss_and_gradients_equal_the_literal_algorithm(name, sizes, device):
    config = detector(name)
    losses = compare(config, stock_pair(config, device), pictures(*sizes), 0.3, seed=len(name))
    assert losses['teacher.loss'] > 0 and losses['composite.loss'] > 0


def test_with_an_image_that_has_no_pseudo_label():
    config, images = detector('pyramid'), pictures(*MIXED)
    teacher, student = stock_pair(config)
    best = sorted(table[:, 4].max() for table in literal.pseudo_labels(teacher, images, 0))
    losses = compare(config, (teacher, student), images, float(best[0] + best[1]) / 2)
    assert losses['teacher.loss'] > 0


def test_with_a_teacher_whose_frozen_layers_differ():
    config = detector('vgg')
    teacher, student = stock_pair(config)
    teacher.backbone.features[0].weight.neg_()
    compare(config, (teacher, student), pictures(*ONE), 0.3)
