"""The EMA, on a one-weight model whose student is held at 1 and whose teacher starts at 0."""

import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner
from torch import nn

from mmsfdaca.engine.runner import SafeRunner
from mmsfdaca.engine.teacher import TeacherEMAHook, blend
from mmsfdaca.errors import InputError


class Pair(BaseModel):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
        nn.init.ones_(self.student.weight)
        nn.init.zeros_(self.teacher.weight)

    def forward(self, inputs, mode):
        return {'loss': self.student.weight.sum() * 0}


def trained(folder, hook, runner=SafeRunner, sampler='DefaultSampler', resume=False, **train_cfg):
    items = [dict(inputs=torch.zeros(1))] * 6
    run = runner(
        Pair(),
        str(folder),
        train_dataloader=dict(dataset=items, sampler=dict(type=sampler), batch_size=2),
        train_cfg=dict(type='ResumableTrainLoop') | train_cfg,
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=1)),
        custom_hooks=[hook],
        default_scope='mmdet',
        resume=resume,
    )
    run.train()
    return run


def teacher(runner):
    return runner.model.teacher.weight.item()


@pytest.mark.parametrize('sampler', ['DefaultSampler', 'InfiniteSampler'])
def test_two_epochs_are_two_updates(tmp_path, sampler, log_text):
    runner = trained(tmp_path, TeacherEMAHook(0.9), sampler=sampler, max_epochs=2)
    assert (runner.iter, teacher(runner)) == (6, pytest.approx(0.19))
    assert 'alpha 0.9, every 1 epoch' in log_text()


def test_a_resume_between_them_changes_nothing(tmp_path):
    assert teacher(trained(tmp_path, TeacherEMAHook(0.9), max_epochs=1)) == pytest.approx(0.1)
    for _ in range(2):  # the second time there is nothing left to do
        resumed = trained(tmp_path, TeacherEMAHook(0.9), resume=True, max_epochs=2)
        assert teacher(resumed) == pytest.approx(0.19)


def test_under_the_stock_runner_and_loop(tmp_path):
    runner = trained(
        tmp_path, TeacherEMAHook(0.9), Runner, type='EpochBasedTrainLoop', max_epochs=2
    )
    assert teacher(runner) == pytest.approx(0.19)


def test_every_few_steps(tmp_path):
    runner = trained(tmp_path, TeacherEMAHook(0.5, interval=2, by_epoch=False), max_iters=7)
    assert teacher(runner) == pytest.approx(0.875)


@pytest.mark.parametrize(
    ('hook', 'options'),
    [
        (TeacherEMAHook(0.9, interval=3), dict(max_epochs=2)),
        (TeacherEMAHook(0.9, interval=7, by_epoch=False), dict(max_epochs=2)),
        (TeacherEMAHook(0.9), dict(type='IterBasedTrainLoop', max_iters=6)),
        (
            TeacherEMAHook(0.9),
            dict(type='EpochBasedTrainLoop', max_epochs=2, sampler='InfiniteSampler'),
        ),
    ],
)
def test_a_teacher_that_would_never_move_is_refused(tmp_path, hook, options):
    with pytest.raises(InputError, match='never update'):
        trained(tmp_path, hook, **options)


def test_buffers_are_averaged_and_counters_stay_whole():
    slow, quick = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    quick.running_mean.fill_(10)
    quick.num_batches_tracked.fill_(7)
    blend(slow, quick, 0.9)
    assert slow.running_mean.item() == pytest.approx(1.0)
    assert (slow.num_batches_tracked.item(), slow.num_batches_tracked.dtype) == (7, torch.long)
