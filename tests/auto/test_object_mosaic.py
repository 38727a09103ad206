import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from mmsfdaca.methods.auto.object_mosaic import object_mosaic
from mmsfdaca.transforms.scene import Scene


def scene(size, *objects):
    """From rows of corners, grey level and odds. The level is the label too."""
    image = torch.full((3, size[1], size[0]), 7, dtype=torch.uint8)
    for x1, y1, x2, y2, level, _ in objects:
        image[:, y1:y2, x1:x2] = level
    rows = torch.tensor(objects).reshape(-1, 6).float()
    return Scene(image, InstanceData(bboxes=rows[:, :4], labels=rows[:, 4].long(), odds=rows[:, 5]))


@pytest.mark.parametrize('seed', range(20))
def test_each_tile_holds_its_object_whole_where_the_box_says(seed):
    np.random.seed(seed)
    sizes, levels = [(200, 120), (60, 300), (400, 400), (150, 150)], [60, 120, 180, 240]
    corners = [np.random.randint(np.subtract(size, 20)).tolist() for size in sizes]
    scenes = [
        scene(size, (x, y, x + 20, y + 10, level, 1))
        for size, (x, y), level in zip(sizes, corners, levels)
    ]
    mosaic = object_mosaic(scenes, (0.7, 1.3))
    assert mosaic.image.shape == (3, 120, 200) and mosaic.image.min() == 7
    assert sorted(mosaic.instances.labels.tolist()) == levels
    for box, level in zip(mosaic.boxes, mosaic.instances.labels):
        x1, y1, x2, y2 = box.round().astype(int)
        assert (mosaic.image[:, y1 + 2 : y2 - 2, x1 + 2 : x2 - 2] == level).all()
        assert (box[2] - box[0]) / (box[3] - box[1]) == pytest.approx(2, abs=0.15)


def test_objects_are_drawn_by_their_odds():
    np.random.seed(0)
    wide = scene((900, 60), (10, 20, 20, 30, 100, 3), (880, 20, 890, 30, 200, 1))
    labels = [object_mosaic([wide], (1, 1)).instances.labels for _ in range(100)]
    assert (torch.cat(labels) == 100).float().mean() == pytest.approx(0.75, abs=0.06)


def test_an_object_too_large_for_a_tile_gets_the_whole_picture():
    large = scene((100, 100), (5, 5, 95, 95, 200, 1))
    mosaic = object_mosaic([scene((100, 100), (0, 0, 9, 9, 100, 1)), large], (1, 1))
    assert torch.equal(mosaic.image, large.image) and mosaic.boxes.tolist() == [[5, 5, 95, 95]]


@pytest.mark.parametrize('size', [(1, 1), (2, 50), (64, 48)])
def test_scenes_without_objects_fill_the_picture(size):
    mosaic = object_mosaic([scene(size), scene((5, 3))], (0.7, 1.3))
    assert not len(mosaic.instances) and (mosaic.image == 7).all()
