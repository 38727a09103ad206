"""The tests' world: four 96x64 images, the classes car and person, and a tiny detector."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import mmsfdaca.register  # noqa: F401
from mmsfdaca.config import config_text, join, load_config, load_recipe, with_options
from mmsfdaca.config.text import nested_dicts
from mmsfdaca.detectors.mmdet.detector import build_network

CLASSES = ('car', 'person')
SHRUNK_HEADS = {
    'rpn_head.in_channels': 16,
    'rpn_head.feat_channels': 16,
    'rpn_head.anchor_generator.scales': [1, 2],
    'roi_head.bbox_roi_extractor.out_channels': 16,
    'roi_head.bbox_head.in_channels': 16,
    'roi_head.bbox_head.fc_out_channels': 16,
    'roi_head.bbox_head.pretrained': None,
    'train_cfg.rpn_proposal.max_per_img': 20,
    'train_cfg.rcnn.sampler.num': 16,
    'test_cfg.rpn.max_per_img': 10,
}
# Options that shrink the paper's detector, under `detector.`, `model.` or `model.detector.`.
SHRUNK_VGG = {'backbone.width': 2, 'backbone.pretrained': None, **SHRUNK_HEADS}


def under(prefix, options):
    return {f'{prefix}.{key}': value for key, value in options.items()}


def write_images(folder, count=4, size=(96, 64), seed=0):
    """Coloured boxes on noise in `folder/images`, and their COCO file, whose path is returned."""
    rng = np.random.default_rng(seed)
    (folder / 'images').mkdir(parents=True, exist_ok=True)
    width, height = size
    images, annotations = [], []
    for index in range(count):
        pixels = rng.integers(90, 130, (height, width, 3), dtype=np.uint8)
        for label, colour in enumerate([(230, 30, 30), (30, 30, 230)]):
            w, h = width // 4, height // 3
            x = int(rng.integers(width // 2 - w)) + label * width // 2
            y = int(rng.integers(height - h))
            pixels[y : y + h, x : x + w] = colour
            box = dict(image_id=index, category_id=label + 1, bbox=[x, y, w, h])
            annotations.append(dict(box, id=len(annotations) + 1, area=w * h, iscrowd=0))
        Image.fromarray(pixels).save(folder / f'images/{index}.png')
        images.append(dict(id=index, file_name=f'images/{index}.png', width=width, height=height))
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(CLASSES)]
    path = folder / 'labels.json'
    path.write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    return path


def tiny_detector(batch_norm=True):
    """The config of the paper's Faster R-CNN at a thirty-second of its width."""
    options = {**SHRUNK_VGG, 'backbone.batch_norm': batch_norm, 'roi_head.bbox_head.num_classes': 2}
    return load_config('_base_/models/faster_rcnn_vgg16', under('detector', options))['detector']


def write_source(detector, path, classes=CLASSES):
    """Seeded random weights, as a plain checkpoint. Tiny Faster R-CNNs score about 1/3."""
    torch.manual_seed(0)
    model = build_network(detector)
    model.init_weights()
    meta = dict(dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), path)
    return path


def tiny_scenario(folder, detector=None):
    """A scenario on four images and a random source detector, all written into `folder`."""
    detector = detector or tiny_detector()
    metainfo = dict(classes=CLASSES)
    labelled = dict(ann_file=write_images(folder).name, metainfo=metainfo)
    options = {
        'data_root': str(folder),
        'load_from': str(write_source(detector, folder / 'source.pth')),
        'work_dir': str(folder / 'run'),
        'log_level': 'WARNING',
        'experiment_name': f'run{zlib.crc32(bytes(folder))}',  # runs of one name share a logger
        'train_cfg.max_epochs': 1,
        **under('train_dataloader.dataset', dict(images='images', metainfo=metainfo)),
    }
    for dataset in ('source_dataset', 'val_dataloader.dataset', 'test_dataloader.dataset'):
        options |= under(dataset, labelled)
    scenario = load_config('_base_/scenarios/common', options)
    for name in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        scenario[name]['num_workers'] = 0
    for part in nested_dicts(scenario):
        if part.get('type') == 'Resize':
            part['scale'] = (96, 64)
    return dict(scenario, detector=detector, metainfo=metainfo)


def tiny_run(folder, recipe='sfdaca', options=None, detector=None):
    """A resolved config for `run_training`, in fp32, with a threshold that random weights pass."""
    run = join(tiny_scenario(folder, detector), load_recipe(recipe))
    run['model']['precision'] = 'fp32'
    if 'score_thr' in run['model']['labeler']:
        run['model']['labeler']['score_thr'] = 0.3
    return with_options(run, options)


def write_config(config, path):
    Path(path).write_text(config_text(config))
    return path
