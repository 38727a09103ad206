"""What `adapt` finds out after the run, with the source's weights standing in for its result."""

import html
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from mmsfdaca.apis import comparison, predictions
from mmsfdaca.apis.assessment import Assessment
from mmsfdaca.apis.inputs import Inputs
from mmsfdaca.cli import main
from mmsfdaca.detectors import open_detector
from mmsfdaca.errors import InputError


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)


@pytest.fixture
def passes(monkeypatch):
    """How often each image's content went through a detector."""
    counts, detect = Counter(), predictions.detect

    def counted(*args):
        for found in detect(*args):
            counts[Path(found.path).read_bytes()] += 1
            yield found

    monkeypatch.setattr(predictions, 'detect', counted)
    return counts


def findings(val=None, score_thr=None, **options):
    source, adapted = (open_detector('detector.py', 'detector.pth', None)[0] for _ in range(2))
    inputs = Inputs('images', None, Path('frames'))
    assessment = Assessment(source, inputs, val, None, score_thr, **options)
    return assessment.findings(assessment.predict(adapted), source.dataset(inputs.photos))[0]


def copied_set(folder, images):
    """A labelled set of copies of the project's first images."""
    shutil.copytree('images', Path(folder, 'images'))
    labels = json.loads(Path('labels.json').read_text())
    labels['images'] = labels['images'][:images]
    ids = [image['id'] for image in labels['images']]
    labels['annotations'] = [box for box in labels['annotations'] if box['image_id'] in ids]
    Path(folder, 'labels.json').write_text(json.dumps(labels))
    return f'{folder}/labels.json'


def test_each_detector_sees_each_image_once(passes):
    found = findings([copied_set('new', 2), copied_set('old', 3)])
    assert list(passes.values()) == [2] * 4 and found['detections']['images'] == 4
    assert found['warnings'][-1].startswith('old/labels.json: 3 of the 3 labelled images were also')
    assert not any('AUC' in text for text in found['warnings'])


def test_the_sample_ends_once_it_holds_enough(passes, monkeypatch):
    monkeypatch.setattr(comparison, 'FEWEST_IMAGES', 2)
    monkeypatch.setattr(comparison, 'ENOUGH_BOXES', 1)
    found = findings(score_thr=0.27)
    assert found['detections']['images'] == len(passes) == 2
    assert found['thresholds']['corresponding'] == found['detections']['score_thr'] == 0.27
    assert found['detections']['changes']['gained'] == 0 < found['detections']['changes']['kept']


def test_images_that_were_trained_on_are_not_scored_whatever_their_file():
    Image.open('images/2.png').save('two.bmp')
    found = findings('labels.json', trained_on=['two.bmp', 'images/3.png'])
    assert any(text.startswith('2 of the 4 images of --val') for text in found['warnings'])
    others = findings(copied_set('others', 2))['val']
    assert all(found['val'][key] == others[key] for key in ('counts', 'AP', 'thresholds'))
    with pytest.raises(InputError, match='none could be scored'):
        findings('labels.json', trained_on=list(Path('images').iterdir()))


def test_a_threshold_in_percent_is_refused():
    with pytest.raises(InputError, match='--score-thr must be'):
        findings(score_thr=25)


def test_several_sets_reach_every_output_and_no_images_hides_their_names(capsys):
    sets = ['--val', copied_set('Jane', 2), '--val', 'labels.json', '--score-thr', '0.2']
    command = ['adapt', 'detector.py', 'detector.pth', 'images', '--out', 'out', '--iters', '1']
    command += ['--recipe', 'sfdaca', '--cfg-options', 'model.labeler.score_thr=0.3', *sets]
    for option, names in (('--overwrite', 'Jane/labels.json'), ('--resume --no-images', 'set 1')):
        main([*command, *option.split()])
        texts = [Path('out', name).read_text('utf-8') for name in ('summary.json', 'report.html')]
        summary = json.loads(texts[0])
        first, [second] = summary['val'], summary['more_val']
        assert (first['set'], first['counts']['images'], second['counts']['images']) == (
            names,
            2,
            4,
        )
        assert second['thresholds']['after']['classes']['car']['given']['score_thr'] == 0.2
        for text in (html.unescape(texts[1]), capsys.readouterr().out):
            assert all(warning in text for warning in summary['warnings'])
            assert f'{second["set"]}: The change is mAP' in text
    assert not any(part in text for text in texts for part in ('Jane', '.png', 'image/jpeg'))
    assert not list(Path('out/run/pictures').iterdir())
