"""COCO annotations and results for the evaluation tests: spelt out, or drawn at random."""

import numpy as np

# Three boxes that do not touch, as x, y, width, height.
A, B, C = [0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]
NOWHERE = [70, 40, 10, 10]


def annotations(boxes, images=1, classes=('car',)):
    """Each box is (image id, bbox) or (image id, bbox, other fields). Ids count from 1."""
    return {
        'info': {},
        'images': [
            {'id': number, 'file_name': f'val/{number}.png', 'width': 96, 'height': 64}
            for number in range(1, images + 1)
        ],
        'categories': [{'id': number, 'name': name} for number, name in enumerate(classes, 1)],
        'annotations': [
            {'id': number, 'area': box[1][2] * box[1][3], 'iscrowd': 0, **_record(*box)}
            for number, box in enumerate(boxes, 1)
        ],
    }


def result(image_id, bbox, score, **fields):
    return _record(image_id, bbox, {'score': score, **fields})


def _record(image_id, bbox, fields=None):
    return {'image_id': image_id, 'category_id': 1, 'bbox': list(bbox), **(fields or {})}


def random_scene(seed, images=12, classes=3, crowds=0.0, score_steps=None, most_boxes=6):
    """Crowded images, some empty, on whole pixels so that IoUs tie and land on the threshold."""
    random = np.random.default_rng(seed)
    boxes, results = [], []

    def predict(image, bbox, category):
        score = random.random()
        score = round(score * score_steps) / score_steps if score_steps else score
        results.append(result(image, bbox, score, category_id=category))

    def draw():
        bbox = [*random.integers(0, 20, 2).tolist(), *random.integers(8, 24, 2).tolist()]
        return bbox, int(random.integers(classes)) + 1

    for image in range(1, images + 1):
        for _ in range(random.integers(1, most_boxes + 1) if image % 3 else 0):
            bbox, category = draw()
            crowd = int(random.random() < crowds)
            boxes.append((image, bbox, {'category_id': category, 'iscrowd': crowd}))
            for _ in range(random.integers(4)):
                predict(image, (bbox + random.integers(-3, 4, 4)).tolist(), category)
        for _ in range(random.integers(4)):
            predict(image, *draw())
    random.shuffle(results)
    return annotations(boxes, images, [f'class{number}' for number in range(classes)]), results


def corners(records):
    boxes = np.array([record['bbox'] for record in records], dtype=float).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def where(records, **fields):
    return [record for record in records if fields.items() <= record.items()]
