import numpy as np
import pytest
from evaluation.scenes import A, B, C, annotations
from PIL import Image

from mmsfdaca.datasets.labeled import LabeledDataset, LoadScoredAnnotations
from mmsfdaca.errors import InputError

MODEL = {'classes': ('car', 'person')}


@pytest.fixture
def gt(tmp_path):
    """The file lists person (id 7) before car (id 3). The third image has only a dog."""
    (tmp_path / 'val').mkdir()
    for number in (1, 2, 3):
        Image.new('RGB', (96, 64)).save(tmp_path / f'val/{number}.png')
    boxes = [
        (1, A, {'category_id': 3, 'score': 0.25}),
        (1, B, {'category_id': 7}),
        (2, C, {'category_id': 3, 'iscrowd': 1}),
        (3, A, {'category_id': 0}),
    ]
    gt = annotations(boxes, images=3)
    gt['categories'] = [{'id': i, 'name': n} for i, n in [(7, 'Person'), (3, 'car'), (0, 'dog')]]
    return gt


def labels(dataset):
    return [dataset.get_cat_ids(index) for index in range(len(dataset))]


def test_labels_follow_the_models_classes(gt, save, tmp_path):
    dataset = LabeledDataset(save(gt), metainfo=MODEL)
    assert labels(dataset) == [[0, 1], [0], []]
    assert dataset.get_data_info(1) == {
        'img_path': str(tmp_path / 'val/2.png'),
        'img_id': 2,
        'file_name': 'val/2.png',
        'width': 96,
        'height': 64,
        'instances': [{'bbox': [40, 0, 50, 10], 'bbox_label': 0, 'ignore_flag': 1}],
        'sample_idx': 1,
    }


def test_without_metainfo_the_classes_are_the_files(gt, save):
    dataset = LabeledDataset(save(gt))
    assert dataset.metainfo['classes'] == ('Person', 'car', 'dog')
    assert labels(dataset) == [[1, 0], [1], [2]]


def test_a_class_map_joins_names_and_none_in_common_is_an_error(gt, save):
    pets = {'classes': ('pet',)}
    assert labels(LabeledDataset(save(gt), metainfo=pets, class_map={'dog': 'pet'}))[2] == [0]
    with pytest.raises(InputError, match=r'\(pet\) is among .* \(Person, car, dog\)'):
        LabeledDataset(save(gt), metainfo=pets)


def test_empty_images_are_filtered_only_when_asked_and_never_for_testing(gt, save):
    options = {'metainfo': MODEL, 'filter_cfg': {'filter_empty_gt': True}}
    assert len(LabeledDataset(save(gt), **options)) == 2
    assert len(LabeledDataset(save(gt), test_mode=True, **options)) == 3


@pytest.mark.parametrize('root', [{'image_root': 'val'}, {'data_prefix': {'img': 'val'}}])
def test_roots_are_relative_to_the_data_root(gt, save, tmp_path, root):
    for image in gt['images']:
        image['file_name'] = image['file_name'].removeprefix('val/')
    save(gt)
    dataset = LabeledDataset('gt.json', data_root=tmp_path, **root)
    assert dataset.get_data_info(0)['img_path'] == str(tmp_path / 'val/1.png')


def test_an_untidy_file_gives_the_same_data(gt, save):
    clean = LabeledDataset(save(gt)).get_data_info(0)
    gt['images'][0] = {'id': 1, 'file_name': 'val\\1.png'}
    gt['annotations'][0]['bbox'] = [-5, -5, 15, 15]
    assert LabeledDataset(save(gt)).get_data_info(0) == clean


def test_a_partial_set_is_refused(gt, save, tmp_path):
    (tmp_path / 'val/1.png').unlink()
    (tmp_path / 'val/3.png').write_bytes(b'')
    with pytest.raises(InputError, match=r'2 of 3 images .*1\.png.*3\.png'):
        LabeledDataset(save(gt))


def test_scores_load_beside_their_boxes(gt, save):
    loaded = LabeledDataset(save(gt), metainfo=MODEL, pipeline=[LoadScoredAnnotations()])[0]
    assert loaded['gt_scores'].tolist() == [0.25, 1]
    assert loaded['gt_scores'].dtype == np.float32
    assert loaded['gt_bboxes'].tensor.tolist() == [[0, 0, 10, 10], [20, 0, 30, 10]]
