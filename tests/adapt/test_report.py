"""The report, in a real browser where Chromium is installed."""

import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from toys import tiny_detector, write_config, write_source

from mmsfdaca.apis.comparison import changed_boxes
from mmsfdaca.config import load_config

MARKUP = '<b id="injected">$\\frac{$ {{ fileDirname }} 車'
# Runs in a page of the test's own, which holds the report in a frame.
INSPECT = """
<iframe src="out/report.html" width="1000" onload="
  const page = this.contentDocument, images = [...page.images];
  document.body.textContent = JSON.stringify({
    images: images.length,
    broken: images.filter(image => !image.naturalWidth).length,
    injected: !!page.getElementById('injected'),
    text: page.body.innerText,
  })"></iframe>
"""


class _Text(HTMLParser):
    text = ''

    def handle_data(self, data):
        self.text += data


def seen_in_chromium(folder):
    if not (chromium := shutil.which('chromium') or shutil.which('google-chrome')):
        pytest.skip('Chromium is not installed')
    (folder / 'inspect.html').write_text(INSPECT)
    flags = [
        *('--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync'),
        *('--disable-background-networking', '--disable-component-update'),
        *('--allow-file-access-from-files', f'--user-data-dir={folder / "profile"}', '--dump-dom'),
        *(['--no-sandbox'] if hasattr(os, 'geteuid') and os.geteuid() == 0 else []),
    ]
    page = (folder / 'inspect.html').as_uri()
    dom = subprocess.run([chromium, *flags, page], capture_output=True, check=True, timeout=120)
    (parser := _Text()).feed(dom.stdout.decode())
    return json.loads(parser.text)


def test_pictures_show_and_names_stay_text(project, adapt):
    config = load_config(project / 'detector.py')
    config['test_dataloader']['dataset']['metainfo']['classes'] = (MARKUP, 'person')
    write_config(config, project / 'detector.py')
    write_source(tiny_detector(), project / 'detector.pth', (MARKUP, 'person'))
    (project / 'images/0.png').rename(project / 'images/<i id=injected>.png')
    summary = adapt()
    assert (
        load_config(summary['config'])['test_dataloader']['dataset']['metainfo']['classes'][0]
        == MARKUP
    )

    page = seen_in_chromium(project)
    assert page['images'] > 8 and not page['broken'] and not page['injected']
    for text in (MARKUP, '<i id=injected>.png', 'cannot know', 'As the student saw them'):
        assert text in page['text']


def test_no_images_leaves_out_pixels_and_file_names(project, adapt):
    (project / 'images/Jane Doe.png').touch()
    summary = adapt(no_images=True, val=project / 'labels.json')
    page = (project / 'out/report.html').read_text()
    assert 'image/jpeg' not in page and f'{summary["val"]["mAP"]:.1f}' in page
    for text in (page, (project / 'out/summary.json').read_text()):
        assert '.png' not in text and 'Jane' not in text


def test_a_fault_in_the_page_loses_nothing_and_it_can_be_made_again(project, adapt, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr('mmsfdaca.report.page.verdict', lambda summary: 1 / 0)
        adapt()
    assert (project / 'out/adapted.pth').is_file() and not (project / 'out/report.html').exists()
    shutil.rmtree(project / 'images')
    code = 'import sys, mmsfdaca.cli as c; c.main(["report", "out"]); print("torch" in sys.modules)'
    done = subprocess.run(
        [sys.executable, '-c', code], cwd=project, capture_output=True, check=True
    )
    assert done.stdout.split()[-1] == b'False'
    assert (project / 'out/report.html').read_text().count('image/jpeg') >= 8


def test_changed_boxes_by_hand():
    def box(x, category):
        return dict(bbox=[x, 0, 10, 10], category_id=category)

    assert changed_boxes([box(0, 1), box(20, 1), box(40, 1)], [box(1, 1), box(20, 2)]) == 3
    assert changed_boxes([], [box(0, 1)]) == 1
