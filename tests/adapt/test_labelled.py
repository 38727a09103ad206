"""`adapt --labelled`: the files that it takes, what it trains on, and what it hands over."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from other_frameworks import tiny_torchvision
from toys import CLASSES, write_images

import mmsfdaca
from mmsfdaca.apis.labels import Labels
from mmsfdaca.checkpoint import detector_weights, read_checkpoint
from mmsfdaca.coco import read_annotations
from mmsfdaca.detectors import View, open_detector
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto import training
from mmsfdaca.methods.labelled import rounds
from mmsfdaca.methods.labelled.labeler import LabelledConsensus
from mmsfdaca.methods.labelled.training import labelled_tiles

QUICK = {'model.precision': 'fp32', 'model.labeler.views': [(0, 1.0, True)]}


def rewrite(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


@pytest.fixture
def labels(project):
    """Two other images, twice the detector's size. The second is labelled as empty."""
    path = write_images(project / 'done', 2, size=(192, 128), seed=1)
    boxes = [dict(id=1, image_id=0, category_id=2, bbox=[20, 40, 60, 50])]
    rewrite(path, lambda coco: coco.update(annotations=boxes))
    return path


@pytest.fixture
def adapt_with(adapt, labels, monkeypatch):
    monkeypatch.setattr(rounds, 'decide', lambda fits: ('50% trained', 'it was told to'))
    return lambda **own: adapt(**dict(recipe='auto', cfg_options=QUICK, labelled=labels) | own)


@pytest.fixture
def check(project, labels):
    source, _ = open_detector(project / 'detector.py', project / 'detector.pth')
    return lambda path=labels, only=(), root=None, names=None: Labels(
        path, source, only, root, names
    )


@pytest.fixture
def mosaics(monkeypatch):
    """The scenes that each mosaic is made of."""
    seen, real = [], training.object_mosaic
    spy = lambda scenes, *rest: seen.append(scenes) or real(scenes, *rest)  # noqa: E731
    monkeypatch.setattr(training, 'object_mosaic', spy)
    return seen


def test_true_boxes_fill_the_first_round_and_then_some_tiles(project, adapt_with, mosaics):
    summary = adapt_with(iters=8)
    taught = [[scene.instances.bboxes.tolist() for scene in scenes] for scenes in mosaics]
    true = [[[10, 20, 40, 45]], []]
    tiles = [sum(boxes in true for boxes in own) for own in taught]
    assert tiles[:2] == [4, 4] and set(tiles[2:]) == {1, 2}
    assert all(any(boxes in own for own in taught) for boxes in true)
    person = next(s.instances for scenes in mosaics for s in scenes if len(s.instances) == 1)
    assert (person.labels.tolist(), person.chances.tolist()) == ([1], [1])

    assert summary['recipe'] == 'labelled' and not summary['unchanged']
    assert summary['labelled'] == dict(images=2, empty_images=1, boxes=dict(car=0, person=1))


@pytest.mark.parametrize('share, mean', [(0.01, 0.5), (0.3, 1.2), (0.9, 3)])
def test_labelled_images_take_their_share_of_the_tiles_within_limits(share, mean):
    np.random.seed(0)
    assert np.mean([labelled_tiles(share) for _ in range(2000)]) == pytest.approx(mean, abs=0.05)


def test_a_mosaic_may_have_no_labelled_tile(adapt_with, mosaics, monkeypatch):
    monkeypatch.setattr('mmsfdaca.methods.labelled.training.labelled_tiles', lambda share: 0)
    adapt_with(iters=4)
    true = [[[10, 20, 40, 45]], []]
    tiles = [sum(s.instances.bboxes.tolist() in true for s in scenes) for scenes in mosaics]
    assert tiles == [4, 0, 0, 0]


def test_the_tuned_blend_teaches_and_a_resumed_run_ends_alike(project, labels, adapt_with):
    keep = QUICK | {'default_hooks.checkpoint.max_keep_ckpts': -1}
    first = read_checkpoint(adapt_with(iters=4, cfg_options=keep)['checkpoint'])['state_dict']
    source = read_checkpoint(project / 'detector.pth')['state_dict']
    tuned, key = read_checkpoint(project / 'out/run/epoch_1.pth'), 'rpn_head.rpn_cls.weight'
    average = tuned['rounds']['average'][key]
    assert not torch.equal(average, source[key])
    torch.testing.assert_close(tuned['state_dict'][f'teacher.{key}'], (average + source[key]) / 2)

    for epoch in (3, 4):
        (project / f'out/run/epoch_{epoch}.pth').unlink()
    for _ in ('from the middle', 'from the end'):
        summary = adapt_with(iters=4, cfg_options=keep, resume=True)
        again = read_checkpoint(summary['checkpoint'])['state_dict']
        torch.testing.assert_close(dict(again), dict(first), rtol=0, atol=0)
        assert summary['choice']['winner'] == '50% trained'

    rewrite(labels, lambda coco: coco['annotations'][0].update(category_id=1))
    with pytest.raises(InputError, match='cannot resume: the labels changed'):
        adapt_with(iters=4, cfg_options=keep, resume=True)


def test_the_other_images_are_labelled_by_the_very_detector_that_was_tuned(
    project, adapt_with, mosaics
):
    checkpoint = read_checkpoint(project / 'detector.pth')
    for key, value in checkpoint['state_dict'].items():
        value *= 3 if key.endswith('running_var') else 1  # unlike those of a newly built network
    torch.save(checkpoint, project / 'detector.pth')
    adapt_with(iters=2, cfg_options=QUICK | {'model.labeler.views': [(0, 1.0, False)]})
    tuned = detector_weights(read_checkpoint(project / 'out/run/epoch_1.pth'), 'student')
    source, _ = open_detector(project / 'detector.py', project / 'detector.pth')
    scene = mosaics[1][0]
    [found] = source.with_weights(tuned, 'tuned').model.run(View([scene.image], [{}])).predict()
    assert scene.instances.scores.max() == pytest.approx(float(found.scores.max()), abs=1e-6)


def test_a_class_that_the_file_lacks_stays_with_the_teacher(
    labels, adapt_with, mosaics, monkeypatch
):
    rewrite(
        labels,
        lambda coco: coco.update(categories=coco['categories'][1:], images=coco['images'][:1]),
    )
    found = InstanceData(
        bboxes=torch.tensor([[10.0, 20, 40, 44], [50, 5, 70, 25], [60, 40, 80, 60]]),
        labels=torch.tensor([0, 0, 1]),  # a car on the true person, another car, a false person
        scores=torch.full([3], 0.9),
        ignored=torch.zeros(3, dtype=torch.bool),
        unconfirmed=torch.zeros(3),
    )
    monkeypatch.setattr(LabelledConsensus, 'fused', lambda *_: [found])
    assert adapt_with(iters=1)['labelled']['boxes'] == dict(person=1)
    taught = mosaics[0][0].instances
    assert taught.bboxes.tolist() == [[10, 20, 40, 45], [50, 5, 70, 25]]
    assert taught.labels.tolist() == [1, 0]


def test_another_frameworks_model_learns_them_in_memory(project, labels, mosaics, monkeypatch):
    monkeypatch.setattr(rounds, 'decide', lambda fits: ('trained', 'it was told to'))
    options = dict(iters=2, cfg_options=QUICK, detector_options=dict(classes=CLASSES))
    model = tiny_torchvision()
    adapted = mmsfdaca.adapt_model(model, project / 'images', labelled=labels, **options)
    assert not all(map(torch.equal, model.parameters(), adapted.parameters()))
    scene = next(scene for scene in mosaics[0] if len(scene.instances))
    assert scene.boxes[0] * 192 / scene.width == pytest.approx([20, 40, 80, 90])


def test_labels_are_neither_dropped_nor_overwritten(project, labels, adapt, adapt_with):
    with pytest.raises(InputError, match='sfdaca cannot learn from --labelled'):
        adapt(labelled=labels)
    with pytest.raises(InputError, match='needs --labelled'):
        adapt(recipe='labelled')
    with pytest.raises(InputError, match='is an input'):
        adapt_with(
            labelled=labels.rename(labels.with_name('summary.json')), out='done', overwrite=True
        )


def test_the_least_change_that_fits_wins():
    def winner(*fits):
        return rounds.decide(dict(zip(rounds.KEPT, fits)))[0]

    assert winner((50, 25), (88, 50), (90, 60), (91, 70)) == '50% trained'
    assert winner((20, 9), (70, 30), (77, 35), (81, 40)) == 'trained'
    assert winner((100, 60), (100, 58), (100, 70), (100, 80)) == '75% trained'
    assert winner((90, 60), (90, 60), (80, 50), (0, 0)) == 'source'


def test_the_fit_by_hand():
    def boxes(corners, labels, scores, ignored):
        columns = dict(bboxes=corners, labels=labels, scores=scores, ignored=ignored)
        return InstanceData(**{name: torch.tensor(own) for name, own in columns.items()})

    truth = boxes([[0.0, 0, 10, 10], [50, 50, 90, 90]], [1, 1], [1.0, 0], [False, True])
    corners = [[0, 0, 10, 7.2], [60, 60, 70, 70], [20, 20, 30, 30], [0, 0, 10, 10]]
    found = boxes(corners, [1, 1, 1, 4], [0.5, 0.9, 0.8, 0.9], [False] * 4)
    # The box in the crowd is forgiven. The hit follows one miss, and holds at five IoUs of ten.
    assert rounds.fit([found], [truth]) == pytest.approx((50, 25))


@pytest.mark.parametrize(
    ('change', 'options', 'complaint'),
    [
        (lambda coco: coco['categories'][1].update(name='dog'), {}, "'dog', which the detector"),
        (lambda coco: coco['images'][0].update(width=128, height=192), {}, 'drawn on 128 x 192'),
        (lambda coco: coco['images'][0].update(file_name='gone.png'), {}, 'cannot find 1 of the 2'),
        (lambda coco: coco.update(annotations=[]), {}, 'no box at all'),
        (lambda coco: None, dict(only=['car']), 'person, which --classes leaves out'),
        (
            lambda coco: coco['categories'][1].update(name='thing'),
            dict(names=dict(car='thing', person='thing')),
            'whether thing is car or person',
        ),
    ],
)
def test_labels_that_would_teach_wrongly_are_refused(labels, check, change, options, complaint):
    rewrite(labels, change)
    with pytest.raises(InputError, match=complaint):
        check(**options)


@pytest.mark.parametrize('names', [dict(walker='Person'), dict(person='Walker')])
def test_a_class_map_joins_either_way_and_unused_names_do_no_harm(labels, check, names):
    categories = [dict(id=1, name='my project'), dict(id=2, name='walker')]
    rewrite(labels, lambda coco: coco.update(categories=categories))
    assert check(names=names).dataset['class_map'] == dict(walker='person')


def test_archives_of_cvat_and_label_studio_find_the_images_beside_them(project, labels, check):
    for member, name in [
        ('annotations/instances_default.json', '{}.png'),
        ('result.json', '../../label-studio/data/media/upload/3/0a1b2c3d-{}.png'),
    ]:
        coco = json.loads(labels.read_text())
        coco['images'] = [dict(one, file_name=name.format(one['id'])) for one in coco['images']]
        with zipfile.ZipFile(path := project / 'done/export.zip', 'w') as archive:
            archive.writestr(member, json.dumps(coco))
        expected = [str(project / f'done/images/{number}.png') for number in (0, 1)]
        assert check(path, root=project / 'images').paths == expected
        (project / 'downloads').mkdir(exist_ok=True)
        moved = shutil.copy(path, project / 'downloads')
        assert check(moved, root=project / 'done/images').paths == expected

    with zipfile.ZipFile(path, 'w') as archive:
        archive.writestr('notes.json', '{}')
    for other in (path, project / 'done'):
        with pytest.raises(InputError, match='no COCO file; export labels as COCO'):
            check(other)


def test_label_studios_own_json_tells_an_empty_image_from_a_skipped_one(tmp_path):
    value = dict(x=10, y=25, width=50, height=50, rotation=0, rectanglelabels=['car'])
    region = dict(type='rectanglelabels', original_width=200, original_height=80, value=value)
    done = [[dict(result=[region])], [dict(result=[])], [dict(result=[], was_cancelled=True)], []]
    tasks = [dict(data=dict(image=f'{at}.png'), annotations=own) for at, own in enumerate(done)]
    (path := tmp_path / 'project.json').write_text(json.dumps(tasks))
    read = read_annotations(path)
    assert [image['file_name'] for image in read.images] == ['0.png', '1.png']
    assert read.classes == ['car'] and read.boxes.corners.tolist() == [[20, 20, 120, 60]]

    rewrite(path, lambda tasks: tasks[0]['annotations'].append(dict(result=[])))
    with pytest.raises(InputError, match='2 annotations of 0'):
        read_annotations(path)
