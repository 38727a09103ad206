"""From results on disk to tables and pictures, with metrics worked out by hand."""

import csv
import json

import numpy as np
from PIL import Image

from mmsfdaca.benchmark.runs import Run
from mmsfdaca.benchmark.scenario import Settings
from mmsfdaca.benchmark.summary import summarise
from mmsfdaca.report.pictures import GREEN, RED, before_and_after
from mmsfdaca.report.tables import write_tables


def report(folder, *results):
    """Each result is a scenario, a row, figures and seconds. Returns the Markdown's cells."""
    runs = []
    for seed, (scenario, row, figures, seconds) in enumerate(results):
        (own := folder / str(seed)).mkdir()
        result = dict(figures=figures, seconds=seconds, steps=9, device='a card')
        (own / 'result.json').write_text(json.dumps(result))
        runs.append(Run(scenario, row, seed, dict(model={}), folder=own))
    write_tables(summarise([], runs, Settings(9, None, {}, {})), folder)
    lines = (folder / 'results.md').read_text().splitlines()
    return [
        [cell.strip() for cell in line[2:-2].split(' | ')] for line in lines if line[:2] == '| '
    ]


def test_mean_spread_time_and_the_papers_figure(tmp_path):
    cells = report(
        tmp_path,
        ('k2c', 'sfdaca', {'mAP': 50, 'AP_car': 50}, 3600),
        ('k2c', 'sfdaca', {'mAP': 53, 'AP_car': 53}, 3700),
        ('k2c', 'sfdaca', {'mAP': 56, 'AP_car': 56}, 3800),
        ('d2r', 'sfdaca', {'mAP': 7, 'sensitivity_0.3': 0.25, 'tuned_F1': 1}, 20),
    )
    assert cells == [
        ['Recipe', 'car', 'mAP', 'Runs', 'Steps', 'Time'],
        ['sfdaca', '53.0 ± 3.0', '53.0 ± 3.0', '3', '9', '1:01:40'],
        ["(paper's)", '', '56.8', '', '', ''],
        ['Recipe', 'mAP', 'Recall at 0.3 FPI', 'Runs', 'Steps', 'Time'],
        ['sfdaca', '7.0', '0.250', '1', '9', '0:00:20'],
        ['Recipe', 'k2c', "(paper's)", 'd2r', 'Total time'],
        ['sfdaca', '53.0 ± 3.0', '56.8', '7.0', '1:02:00'],
    ]
    assert 'Changed from the configs: --iters 9.' in (tmp_path / 'results.md').read_text()
    with (tmp_path / 'results.csv').open() as file:
        assert list(csv.reader(file))[1] == ['k2c', 'sfdaca', 'mAP', '53.0', '3.0', '3', '56.8', '']
    assert r'53.0 $\pm$ 3.0' in (tmp_path / 'results.tex').read_text()


def test_names_stay_text(tmp_path):
    cells = report(tmp_path, ('a.py', '=b|<i>\n', {r'AP_\input{x}_5%': 1}, 1))
    assert (cells[0][1], cells[1][0]) == (r'\\input{x}\_5%', r'=b\|\<i\>')
    assert r'\textbackslash{}input\{x\}\_5\%' in (tmp_path / 'results.tex').read_text()
    assert "'=b|" in (tmp_path / 'results.csv').read_text()


def test_a_picture_has_green_truth_on_both_sides_and_each_sides_own_red_boxes(tmp_path):
    Image.new('RGB', (100, 80)).save(tmp_path / 'black.png')
    truth = [dict(bbox=[10, 10, 30, 30], ignore_flag=0)]
    info = dict(img_path=tmp_path / 'black.png', img_id=7, instances=truth)
    box = dict(image_id=7, bbox=[50, 40, 20, 20], score=0.9)
    results = dict(before=[dict(box, score=0.1), dict(box, image_id=8)], after=[box])
    before_and_after(info, results, tmp_path / 'pair.png')
    pixels = np.array(Image.open(tmp_path / 'pair.png'))[-80:]
    before, after = pixels[:, :100], pixels[:, -100:]
    assert tuple(before[20, 30]) == tuple(after[20, 30]) == GREEN
    assert (tuple(before[50, 70]), tuple(after[50, 70])) == ((0, 0, 0), RED)
