import pytest
from toys import CLASSES, tiny_detector, write_config, write_images, write_source

import mmsfdaca

# Four images are too few for `auto` to train on, and random weights score about a third.
TRAINING = dict(recipe='sfdaca', cfg_options={'model.labeler.score_thr': 0.3})


@pytest.fixture
def project(tmp_path):
    """What a user has: detector.py, detector.pth, images/ and labels.json."""
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='Resize', scale=(96, 64), keep_ratio=True),
        dict(type='LoadAnnotations'),
        dict(type='PackDetInputs'),
    ]
    dataset = dict(
        type='CocoDataset', ann_file='gone.json', metainfo=dict(classes=CLASSES), pipeline=pipeline
    )
    config = dict(model=tiny_detector(), test_dataloader=dict(dataset=dataset))
    write_config(config, tmp_path / 'detector.py')
    write_source(config['model'], tmp_path / 'detector.pth')
    write_images(tmp_path)
    return tmp_path


@pytest.fixture
def adapt(project):
    """`mmsfdaca.adapt` on the project, for two steps of SF-DACA."""

    def run(images='images', out='out', config='detector.py', **options):
        paths = [project / name for name in (config, 'detector.pth', images, out)]
        return mmsfdaca.adapt(*paths, **dict(TRAINING, iters=2) | options)

    return run
