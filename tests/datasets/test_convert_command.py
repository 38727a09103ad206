import subprocess
import sys

import cv2
import pytest
from miniatures import MINIATURES, save
from pycocotools.coco import COCO

from mmsfdaca.apis.convert import convert
from mmsfdaca.cli import main
from mmsfdaca.errors import InputError

NAMES = {
    'cityscapes': ['cityscapes_train', 'cityscapes_val'],
    'foggy-cityscapes': ['foggy-cityscapes-0.02_train', 'foggy-cityscapes-0.02_val'],
    'kitti': ['kitti_train'],
    'sim10k': ['sim10k_train'],
    'bdd100k': ['bdd100k-daytime_train', 'bdd100k-daytime_val'],
    'inbreast': ['inbreast_all', 'inbreast_train', 'inbreast_val'],
    'ddsm': ['ddsm_train', 'ddsm_val'],
    'rsna-bsd1k': ['rsna-bsd1k_train', 'rsna-bsd1k_val'],
    'voc': ['voc_train', 'voc_val'],
    'yolo': ['yolo_train', 'yolo_val'],
    'dicom': ['dicom_train', 'dicom_val'],
}


@pytest.mark.parametrize('dataset', MINIATURES)
def test_files_open_in_pycocotools_and_lead_to_their_images(raw, tmp_path, dataset):
    (tmp_path / 'other/disk').mkdir(parents=True)
    (out := tmp_path / 'linked').symlink_to(tmp_path / 'other/disk')
    main(['convert', dataset, str(MINIATURES[dataset](raw)), '--out', str(out), '--workers', '2'])
    files = sorted(out.glob('*.json'))
    assert [path.stem for path in files] == NAMES[dataset]
    for coco in map(COCO, files):
        assert coco.anns
        for image in coco.imgs.values():
            pixels = cv2.imread(str(out / image['file_name']))
            assert pixels.shape == (image['height'], image['width'], 3)


@pytest.mark.parametrize('dataset', MINIATURES)
def test_a_wrong_folder_is_told_what_was_looked_for(run, tmp_path, dataset):
    save(tmp_path / 'holiday/notes.md', 'no data')
    with pytest.raises(InputError, match=r'looked for .*holiday'):
        run(dataset, tmp_path / 'holiday')
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
    ('dataset', 'lost', 'named'),
    [
        ('cityscapes', 'beta_000000_000019_leftImg8bit.png', 'beta_000000'),
        ('cityscapes', 'beta_000000_000019_gtFine_instanceIds.png', 'beta_000000'),
        ('kitti', '000002.png', '000002.png'),
        ('kitti', '000002.txt', '000002.txt'),
        ('sim10k', '3000002.jpg', '3000002'),
        ('sim10k', '3000002.xml', '3000002'),
        ('bdd100k', 'val0000-00000001.jpg', '00000001.jpg'),
        ('inbreast', '20000003_*.dcm', '20000003'),
        ('inbreast', '20000002.xml', '20000002'),
        ('ddsm', 'calc_case_description_test_set.csv', 'calc_case_description_test'),
        ('ddsm', 'Mass-Training_P_00002_RIGHT_CC/*/*/*.dcm', 'P_00002_RIGHT_CC'),
        ('rsna-bsd1k', '12_3.png', '12_3.png'),
    ],
)
def test_a_partial_download_is_told_what_is_missing(run, raw, dataset, lost, named):
    next(MINIATURES[dataset](raw).rglob(lost)).unlink()
    with pytest.raises(InputError, match=f'looked .*{named}'):
        run(dataset, raw)


def test_two_downloads_in_one_folder_are_ambiguous(run, raw):
    for copy in 'ab':
        MINIATURES['kitti'](raw / copy)
    with pytest.raises(InputError, match='more than one training/image_2'):
        run('kitti', raw)


def test_mistakes_in_the_command(run, raw):
    first = run('kitti', MINIATURES['kitti'](raw))
    with pytest.raises(InputError, match='already exists'):
        run('kitti', raw, vans=True)
    assert run('kitti', raw, vans=True, overwrite=True).coco != first.coco
    with pytest.raises(InputError, match='no option --fog; its own options are: --vans'):
        run('kitti', raw, fog=[0.01])
    with pytest.raises(InputError, match='not a folder'):
        run('kitti', raw / 'data.zip')


def test_the_command_prints_counts_and_loads_no_torch(raw, tmp_path):
    save(MINIATURES['kitti'](raw) / 'training/label_2/000003.txt', '[/b] 0 0 0 1 1 9 9' + ' 0' * 7)
    code = 'import sys, mmsfdaca.cli as cli; cli.main(); assert "torch" not in sys.modules'
    command = [sys.executable, '-c', code, 'convert', 'kitti', raw, '--out', tmp_path]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = [line.replace('│', ' ').replace('|', ' ').split() for line in printed.splitlines()]
    assert ['images', '4', '7,481'] in rows
    assert ['car', '3', 'about', '28,700'] in rows
    assert '[/b] (1)' in printed


def test_overwriting_leaves_no_stale_split_or_picture_and_keeps_the_users_files(run, raw, tmp_path):
    val = run('dicom', MINIATURES['dicom'](raw)).files['val']
    out = val.parent
    save(out / 'dicom_val-checked.json', val.read_text())
    save(out / 'dicom_test.json', {'images': []})
    run('dicom', raw, name='dicom_b')
    (raw / 'Doe^Jane 0/IM0002').unlink()
    run('dicom', raw, val_share=0, overwrite=True)
    kept = {path.stem.removeprefix('dicom_') for path in out.glob('*.json')}
    assert kept == {'train', 'val-checked', 'test', 'b_train', 'b_val'}
    assert len(list((out / 'dicom_images').iterdir())) == 9


def test_splits_can_be_converted_one_at_a_time(run, raw):
    val = run('cityscapes', MINIATURES['cityscapes'](raw), splits=['val']).files['val']
    run('cityscapes', raw, splits=['train'], overwrite=True)
    assert val.exists()


def test_no_output_replaces_or_holds_an_input(tmp_path):
    raw = MINIATURES['rsna-bsd1k'](tmp_path / 'rsna')
    (link := tmp_path / 'link').symlink_to(raw / 'rsna-bsd1k/annotations')
    with pytest.raises(InputError, match=r'instances_val\.json is an input'):
        convert('rsna-bsd1k', raw, link, name='instances', overwrite=True)
    with pytest.raises(InputError, match='dicom_images is an input'):
        convert('dicom', MINIATURES['dicom'](tmp_path / 'dicom_images'), tmp_path, overwrite=True)


def test_the_output_may_lie_among_the_inputs(raw):
    first = convert('dicom', MINIATURES['dicom'](raw), raw, workers=1)
    assert convert('dicom', raw, raw, workers=1, overwrite=True) == first
