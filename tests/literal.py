"""Algorithm 1 of SF-DACA, written literally from stock calls. It shares no code with the package.

The tests compare the package's loss with it, and benchmarks/step.py its speed.
Images are BGR (H, W, 3) arrays; a row of `boxes` is x1, y1, x2, y2, score, label.
"""

import math

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from numpy.random import permutation, random, uniform


def total_loss(teacher, student, images, threshold, recolour=None):
    teacher_boxes = pseudo_labels(teacher, images, threshold)
    student_boxes = pseudo_labels(student, images, threshold)
    pairs = [
        composite(*best_quadrant(image, boxes), recolour or recolour_with_opencv)
        for image, boxes in zip(images, student_boxes)
    ]
    student.train()
    for layer in student.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()
    return detection_loss(student, images, teacher_boxes) + detection_loss(student, *zip(*pairs))


def batch_of(detector, images):
    inputs = [torch.from_numpy(image).permute(2, 0, 1).contiguous() for image in images]
    metas = [dict(img_shape=image.shape[:2], scale_factor=(1.0, 1.0)) for image in images]
    samples = [DetDataSample(metainfo=meta) for meta in metas]
    batch = detector.data_preprocessor(dict(inputs=inputs, data_samples=samples))
    return batch['inputs'], batch['data_samples']


@torch.no_grad()
def pseudo_labels(detector, images, threshold):
    tables = []
    for sample in detector.eval().predict(*batch_of(detector, images), rescale=False):
        found = sample.pred_instances
        table = torch.column_stack([found.bboxes, found.scores, found.labels]).cpu().numpy()
        tables.append(with_area(table[table[:, 4] > threshold]))
    return tables


def detection_loss(detector, images, tables):
    inputs, samples = batch_of(detector, images)
    for sample, table in zip(samples, tables):
        table = torch.from_numpy(table).to(inputs.device)
        sample.gt_instances = InstanceData(bboxes=table[:, :4], labels=table[:, 5].long())
    taught = [index for index, table in enumerate(tables) if len(table)]
    if not taught:
        return 0
    if len(taught) < len(images):
        inputs, samples = inputs[taught], [samples[index] for index in taught]
    return detector.parse_losses(detector.loss(inputs, samples))[0]


def with_area(boxes):
    return boxes[(boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])]


def cut(image, boxes, left, top, right, bottom):
    boxes = boxes.copy()
    boxes[:, [0, 2]] = np.clip(boxes[:, [0, 2]] - left, 0, right - left)
    boxes[:, [1, 3]] = np.clip(boxes[:, [1, 3]] - top, 0, bottom - top)
    return image[top:bottom, left:right], with_area(boxes)


def quadrants(height, width):
    x, y = width // 2, height // 2
    return [(0, 0, x, y), (0, y, x, height), (x, y, width, height), (x, 0, width, y)]


def best_quadrant(image, boxes):
    random()  # the package tosses a coin for each transform's `prob`; this keeps the draws in step
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    windows = quadrants(*image.shape[:2])
    members = [boxes[(x > x1) & (x < x2) & (y > y1) & (y < y2)] for x1, y1, x2, y2 in windows]
    best = np.argmax([inside[:, 4].mean(dtype=float) if len(inside) else 0 for inside in members])
    return cut(image, members[best], *windows[best])


def composite(region, boxes, recolour):
    random()  # as above
    height, width = region.shape[:2]
    canvas = np.full((2 * height, 2 * width, 3), round(region.mean()), np.uint8)
    tables = []
    for left, top, _, _ in quadrants(2 * height, 2 * width):
        tile, moved = region, boxes
        if random() < 0.2 and len(boxes):
            tile, moved = box_safe_crop(tile, moved)
        if random() < 0.5:
            tile, moved = tile[:, ::-1], moved.copy()
            moved[:, [0, 2]] = tile.shape[1] - moved[:, [2, 0]]
        canvas[top : top + tile.shape[0], left : left + tile.shape[1]] = recolour(tile.copy())
        tables.append(moved + np.float32([left, top, left, top, 0, 0]))
    return canvas, np.concatenate(tables)


def box_safe_crop(image, boxes):
    margins = (boxes[:, 2:4] - boxes[:, :2]) / 10
    left, top = (boxes[:, :2] + margins).min(axis=0)
    right, bottom = (boxes[:, 2:4] - margins).max(axis=0)
    corner = math.floor(uniform(0, left)), math.floor(uniform(0, top))
    opposite = math.ceil(uniform(right, image.shape[1])), math.ceil(uniform(bottom, image.shape[0]))
    return cut(image, boxes, *corner, *opposite)


def recolour_with_opencv(image):
    if random() < 0.5:
        image = cv2.blur(image, (3, 3))
    if random() < 0.5:
        amounts = [*uniform(0.8, 1.2, 3), uniform(-0.2, 0.2)]
        for index in permutation(4):
            image = (brighten, contrast, saturate, turn_hue)[index](image, amounts[index])
    if random() < 0.5:
        size, factor, nearest = image.shape[1::-1], uniform(0.5, 0.99), cv2.INTER_NEAREST_EXACT
        small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=nearest)
        image = cv2.resize(small, size, interpolation=nearest)
    if random() < 0.5:
        image = brighten(image, uniform(0.9, 1.1), 255 * uniform(-0.1, 0.1))
    return image


def brighten(image, gain, offset=0):
    return cv2.addWeighted(image, gain, image, 0, offset)


def contrast(image, amount):
    return brighten(image, amount, (1 - amount) * cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).mean())


def saturate(image, amount):
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return cv2.addWeighted(image, amount, grey, 1 - amount, 0)


def turn_hue(image, turns):
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV_FULL)
    hsv[..., 0] += np.uint8(round(256 * turns) % 256)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL)
