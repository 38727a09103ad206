import json
import random
from pathlib import Path

import cv2
import miniatures
import numpy as np
import pytest
from miniatures import save, save_dicom

from mmsfdaca.datasets.converters.mammograms import split_by_patient
from mmsfdaca.datasets.converters.plan import Sample
from mmsfdaca.errors import InputError

BOX = [30, 20, 32, 24]
LESION = [('malignant', BOX)]


def test_inbreast_boxes_the_lesions_of_grades_4_to_6(run, raw):
    result = run('inbreast', miniatures.write_inbreast(raw))
    assert list(result.boxes('all').values()) == [LESION, []] * 4
    assert result.boxes('train') | result.boxes('val') == result.boxes('all')
    assert len(result.patients('all')) == 4
    assert not result.patients('train') & result.patients('val')


def test_inbreast_with_a_table_of_boxes(run, raw, tmp_path):
    table = save(tmp_path / 'b.tsv', 'fn\tx0\tx1\ty0\ty1\n20000001_a0_MG_R_CC_ANON\t5\t25\t8\t18\n')
    result = run('inbreast', miniatures.write_inbreast(raw), labels=table)
    assert list(result.boxes('all').values()) == [[], [('malignant', [5, 8, 20, 10])], *[[]] * 6]
    assert result.coco['all']['info']['labels'] == 'b.tsv'


def test_inbreast_as_voc_keeps_its_training_list(run, raw):
    stems = ['1_aa_MG_L', '2_aa_MG_R', '3_bb_MG_L']
    for stem in stems:
        save(raw / f'JPEGImages/{stem}.jpg', miniatures.street(0))
        save(raw / f'Annotations/{stem}.xml', miniatures.voc_xml([('mal', miniatures.LESION)]))
    save(raw / 'ImageSets/Main/train.txt', stems[0])
    save(raw / 'ImageSets/Main/test.txt', '\n'.join(stems))
    result = run('inbreast', raw)
    assert [list(result.boxes(split)) for split in result.files] == [stems[:1], stems[2:], stems]


@pytest.mark.parametrize('form', ['tcia', 'jpeg'])
def test_ddsm_finds_masks_merges_views_and_keeps_patients_apart(run, raw, form):
    result = run('ddsm', miniatures.write_ddsm(raw, form))
    for split, expected in {'train': [0, 1, 1, 1], 'val': [0, 1]}.items():
        coco = result.coco[split]
        ids = [box['image_id'] for box in coco['annotations']]
        assert sorted(ids.count(image['id']) for image in coco['images']) == expected
        assert all(box['bbox'] == BOX for box in coco['annotations'])
    assert not result.patients('train') & result.patients('val')
    assert 'Took 1 image(s) out of train' in result.notes
    assert 'In 1 image(s) a mask of another size' in result.notes


def test_ddsm_names_a_lesion_without_a_mask(run, raw):
    miniatures.write_ddsm(raw)
    next(raw.rglob('Mass-Test_P_00004_LEFT_CC_1/*/*/1-2.dcm')).unlink()
    result = run('ddsm', raw)
    assert result.boxes('val')['P_00004_LEFT_CC'] == []
    assert 'no usable mask' in result.notes


@pytest.mark.parametrize('form', ['coco', 'voc'])
def test_rsna_takes_vals_images_and_patients_out_of_train(run, raw, form):
    result = run('rsna-bsd1k', miniatures.write_rsna_bsd1k(raw, form))
    assert result.boxes('train') == {'11_1': LESION, '11_2': [], '12_3': LESION, '13_4': LESION}
    assert result.boxes('val') == {'14_6': LESION, '15_7': []}
    assert f'Took {3 if form == "coco" else 1} image(s) out of train' in result.notes


def test_rsna_reports_other_sizes_and_refuses_unclear_classes(run, raw):
    path = miniatures.write_rsna_bsd1k(raw) / 'rsna-bsd1k/annotations/instances_val.json'
    coco = json.loads(path.read_text())
    coco['images'][0]['width'] = 1024
    save(path, coco)
    assert 'another image size' in run('rsna-bsd1k', raw).notes
    coco['categories'] = [{'id': 1, 'name': 'a'}, {'id': 2, 'name': 'b'}]
    coco['annotations'].append({**coco['annotations'][0], 'category_id': 2})
    save(path, coco)
    with pytest.raises(InputError, match='which class'):
        run('rsna-bsd1k', raw)


def test_dicom_folder_leaks_no_header_field_or_folder_name(run, raw, tmp_path):
    result = run('dicom', miniatures.write_dicom(raw))
    assert list(result.boxes('val').values()) == [[], [('mass', BOX)]]
    assert (len(result.patients('train')), len(result.patients('val'))) == (4, 1)
    assert not result.patients('train') & result.patients('val')
    files = [path for path in (tmp_path / 'out').rglob('[!.]*') if path.is_file()]
    assert len(files) == 12
    for path in files:
        content = str(path.relative_to(tmp_path)).encode() + path.read_bytes()
        assert b'Doe^' not in content and b'HOSPITAL' not in content

    image = cv2.imread(str(tmp_path / 'out' / result.coco['val']['images'][1]['file_name']))
    assert image[20:44, 30:62].min() == 255 and image[:20].max() < 60


@pytest.mark.parametrize(
    'table',
    [
        '\ufeffFile Name;X1;Y1;X2;Y2\r\na/one.dcm;30,5;20;62;44\r\n;;;;\r\ntwo;;;;\r\n',
        'Boxes, 2021\n\nimage_id\tx\ty\tw\th\none\t30.5\t20\t31.5\t24\n',
        'path, width, height, x_min, y_min, x_max, y_max\n"a\\one.dcm", 128, 96, 30.5, 20, 62, 44',
    ],
)
def test_dicom_tables_as_people_save_them(run, raw, table):
    for name in ('a/one.dcm', 'two.dcm'):
        save_dicom(raw / name, miniatures.mammogram(0))
    save(raw / 'boxes.csv', table)
    result = run('dicom', raw, val_share=0)
    assert list(result.boxes('train').values()) == [[('lesion', [30.5, 20, 31.5, 24])], []]
    assert 'no PatientID' in result.notes


@pytest.mark.parametrize(
    'table',
    [
        'file,width,height,x,y,w,h,class\na,128,96,30,20,32,24,mass',
        'file,category_id,category_name,xmin,ymin,width,height\na,7,mass,30,20,32,24',
        '"image","xmin","ymin","xmax","ymax","label"\n"a.dcm",30,20,62,44,"mass"',
        'label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nmass,30,20,32,24,C:\\s\\a.dcm',
    ],
)
def test_dicom_tables_as_tools_name_their_columns(run, raw, table):
    save_dicom(raw / 'a.dcm', miniatures.mammogram(0))
    save(raw / 'boxes.csv', table)
    assert run('dicom', raw, val_share=0).boxes('train') == {'000001': [('mass', BOX)]}


def test_dicom_tells_what_it_joined_and_did_not_read(run, raw):
    rows = [f'{n}/left,30,20,62,44,{name},test' for n, name in enumerate(['Mass', 'mass', 'mass'])]
    table = '\nDoe^Jane '.join(['file,x1,y1,x2,y2,class,split', *rows])
    save(miniatures.write_dicom(raw) / 'boxes.csv', table)
    result = run('dicom', raw, val_share=0)
    assert result.counts['train']['boxes'] == {'mass': 3}
    for note in ("'Mass' were taken as 'mass'", 'not read: split', '7 image(s) are not in the'):
        assert note in result.notes


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('left.dcm;1;2;30;40', 'could be any of'),
        ('right.dcm;1;2;30;40', "looked for the image 'right.dcm'"),
        ('Doe^Jane 0/left;1;2;1,030;40', 'ambiguous'),
        ('Doe^Jane 0/left;1;2;;40', 'x2: expected a number'),
        ('Doe^Jane 0/left;50;50;30;40', 'under a pixel'),
        ('Doe^Jane 0/left;.1;.2;.3;.4', 'must be pixels'),
        ('Doe^Jane 0/left;1;2;30;40;5', '6 cells'),
    ],
)
def test_dicom_table_mistakes_name_the_line(run, raw, row, message):
    save(miniatures.write_dicom(raw) / 'boxes.csv', f'file;x1;y1;x2;y2\n{row}')
    with pytest.raises(InputError, match=f'boxes.csv, line 2.*{message}'):
        run('dicom', raw)


@pytest.mark.parametrize('seed', range(10))
def test_patient_splits_are_whole_disjoint_and_near_their_share(seed):
    rng = random.Random(seed)
    patients = [f'p{number}' for number in range(40) for _ in range(rng.randint(1, 6))]
    samples = [Sample(Path(f'{n}.dcm'), patient=patient) for n, patient in enumerate(patients)]
    train, val = split_by_patient(samples, 0.3, seed).values()
    assert sorted(train + val) == sorted(samples)
    assert not {sample.patient for sample in train} & {sample.patient for sample in val}
    assert 0 <= len(val) - 0.3 * len(samples) < 6
    assert split_by_patient(samples[::-1], 0.3, seed)['val'] == val[::-1]
    assert split_by_patient(samples, 0.3, seed + 1)['val'] != val


def test_a_failed_rerun_leaves_the_earlier_result(run, raw, tmp_path):
    def result():
        return {path: path.read_bytes() for path in (tmp_path / 'out').rglob('*.*')}

    run('dicom', miniatures.write_dicom(raw))
    before = result()
    save_dicom(raw / 'A.dcm', np.zeros((8, 8), np.uint16))  # renumbers all the others
    save_dicom(raw / 'Z.dcm', np.zeros((8, 8), np.uint16), Rows=99)
    with pytest.raises(InputError, match=r'Z\.dcm'):
        run('dicom', raw, overwrite=True)
    assert result() == before
