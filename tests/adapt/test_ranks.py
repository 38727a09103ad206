"""`adapt` under torchrun, as two processes on the loopback interface."""

import subprocess
import sys

import pytest

import mmsfdaca
from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.files import read_json

TORCHRUN = ['-m', 'torch.distributed.run', '--standalone', '--local-addr=127.0.0.1']
ADAPT = (
    '--nproc-per-node=2 -m mmsfdaca adapt detector.py detector.pth images --out out --iters 4 '
    '--device cpu --val labels.json --recipe sfdaca --cfg-options model.labeler.score_thr=0.3'
)


def test_two_ranks_share_the_steps_and_the_scoring_and_write_one_result(project):
    command = [sys.executable, *TORCHRUN, *ADAPT.split()]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stdout.count('Report:') == 1

    out, labels = project / 'out', project / 'labels.json'
    summary = read_json(out / 'summary.json')
    assert summary['steps'] == dict(planned=2, kept=2)
    [group] = read_checkpoint(out / 'run/epoch_2.pth')['optimizer']['param_groups']
    assert group['lr'] == pytest.approx(2 * 2e-4)

    mmsfdaca.predict(out / 'adapted.py', out / 'adapted.pth', labels, project / 'found.json')
    alone = mmsfdaca.evaluate(labels, project / 'found.json', metric=['ap', 'coco'])
    assert summary['val']['mAP'] == pytest.approx(alone['mAP']) and alone['mAP'] > 0
