import pytest
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from toys import tiny_run

from mmsfdaca.apis.train import run_training
from mmsfdaca.checkpoint import read_checkpoint
from mmsfdaca.engine.guard import HealthGuardHook
from mmsfdaca.engine.health import DetectionStatistics, confident_score, diagnose, median_overlap
from mmsfdaca.models import SourceFreeDetector


@pytest.mark.parametrize(
    ('start', 'now', 'problem'),
    [
        ([100, 30], [90, 60], None),
        ([100, 30], [30, 10], 'vanishing'),
        ([100, 30], [500, 30], 'exploding'),
        ([100, 30], [130, 2], 'person is disappearing'),
        ([100, 5], [100, 0], None),  # too rare to judge
        ([3, 0], [0, 0], None),  # a screening set, in which most images are empty
        ([3, 0], [14, 0], None),
        ([3, 0], [60, 0], 'exploding'),
    ],
)
def test_diagnoses(start, now, problem):
    found = diagnose(start, DetectionStatistics(now, now, 0.5, 1), 32, ['car', 'person'])
    assert problem in found if problem else found is None


def test_boxes_that_the_labeler_expects_are_no_explosion():
    now = DetectionStatistics([200], [200], 0.5, 1)
    assert 'exploding' in diagnose([16], now, 32, ['person'])
    assert diagnose([16], now, 32, ['person'], expected=4) is None


def test_boxes_that_only_grew_fainter_have_not_vanished():
    assert (
        diagnose([21, 30], DetectionStatistics([5, 0], [14, 9], 0.5, 1), 32, ['car', 'person'])
        is None
    )


def test_boxes_that_shrink_have_drifted_and_those_that_go_have_not():
    start = [torch.tensor([[0.0, 0, 10, 10]])] * 30
    halved, gone = [torch.tensor([[2.0, 2, 7, 7]])], [torch.zeros(0, 4)]
    assert median_overlap(start, halved * 10 + gone * 20) == 0.25
    assert median_overlap(start, start[:10] + gone * 20) == 1
    assert 'drifting' in diagnose([30], DetectionStatistics([30], [30], 0.5, 0.25), 30, ['car'])


def test_the_counted_score_follows_the_detectors_scale():
    assert confident_score(torch.tensor([0.4] * 10 + [0.01] * 90)) == pytest.approx(0.2)


@HOOKS.register_module(force=True)
class BlindTheStudent(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if runner.iter == 2:
            runner.model.student.roi_head.bbox_head.fc_cls.bias.data[-1] = 20  # all is background


def collapsing(folder, action):
    run = tiny_run(folder, options={'default_hooks.guard.action': action})
    run['custom_hooks'].append(dict(type='BlindTheStudent'))
    runner = run_training(run)
    return runner, next(hook for hook in runner.hooks if isinstance(hook, HealthGuardHook))


def test_a_guard_that_stops_goes_back_to_the_source(tmp_path):
    runner, guard = collapsing(tmp_path, 'stop')
    assert [bool(look['problem']) for look in guard.history] == [False, False, False, True]
    assert runner.iter == 3 and 'vanishing' in runner.train_loop.stop_reason
    assert_is_source(runner)


def test_new_statistics_are_judged_against_the_source(tmp_path, monkeypatch):
    def blind(model, *_):
        for net in (model.student, model.teacher):
            net.roi_head.bbox_head.fc_cls.bias.data[-1] = 20

    monkeypatch.setattr(SourceFreeDetector, 'estimate_norm_statistics', blind)
    options = {'default_hooks.guard.action': 'stop', 'model.labeler.score_thr': -1}
    runner = run_training(tiny_run(tmp_path, 'adabn', options))
    assert 'vanishing' in runner.train_loop.stop_reason
    assert_is_source(runner)


def assert_is_source(runner):
    source = read_checkpoint(runner.cfg.load_from)['state_dict']
    torch.testing.assert_close(runner.model.student.state_dict(), source, rtol=0, atol=0)


def test_a_guard_that_warns_lets_the_run_finish(tmp_path, log_text):
    runner, _ = collapsing(tmp_path, 'warn')
    assert runner.iter == 4
    assert 'Health guard, step 3: boxes are vanishing' in log_text()


@HOOKS.register_module(force=True)
class StopAtOnce(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        runner.train_loop.stop_reason = 'enough'


def test_any_hook_may_stop_the_run_with_a_reason(tmp_path):
    run = tiny_run(tmp_path, options={'train_cfg.max_epochs': 2})
    run['custom_hooks'].append(dict(type='StopAtOnce'))
    runner = run_training(run)
    assert (runner.iter, runner.train_loop.stop_reason) == (1, 'enough')
