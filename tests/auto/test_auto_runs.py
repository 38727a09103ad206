import copy

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from PIL import Image
from toys import tiny_run, write_config, write_images

import mmsfdaca
from benchmarks.counting import counting
from mmsfdaca.apis.train import run_training
from mmsfdaca.checkpoint import detector_weights, read_checkpoint, write_checkpoint
from mmsfdaca.detectors.transfer import on_host
from mmsfdaca.engine.guard import guard_of
from mmsfdaca.errors import InputError
from mmsfdaca.methods.auto import choice, held_out, step_size, training, trial
from mmsfdaca.methods.auto.artefacts import StaticArtefacts
from mmsfdaca.methods.auto.decay import DecayToTeacherHook
from mmsfdaca.methods.auto.fusion import fuse
from mmsfdaca.methods.auto.held_out import split
from mmsfdaca.methods.auto.labeler import Consensus

KEY = 'rpn_head.rpn_cls.weight'


@pytest.fixture
def auto_run(monkeypatch):
    monkeypatch.setattr(trial, 'shows_objects', lambda *_: True)  # as random weights do not
    return ten_images


def ten_images(folder, options=None):
    """Three steps on ten images, with a checkpoint after each."""
    short = {
        'train_cfg.epoch_length': 1,
        'train_cfg.max_epochs': 3,
        'default_hooks.checkpoint.max_keep_ckpts': -1,
        'model.labeler.tones': [],
        'model.labeler.target_shares': [],
        'val_cfg': None,
        'val_dataloader': None,
        'val_evaluator': None,
    }
    run = tiny_run(folder, 'auto', short | (options or {}))
    write_images(folder, count=10)
    return run


def choosing(monkeypatch, winner):
    monkeypatch.setattr(choice, 'decide', lambda *_: (winner, 'it was told to'))


def objects_at(*lefts):
    boxes = torch.tensor([[left, 0, left + 10, 10.0] for left in lefts])
    zeros = torch.zeros(len(boxes))
    return InstanceData(bboxes=boxes, scores=zeros + 0.9, labels=zeros.long(), ignored=zeros.bool())


def assert_same(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=0)


def test_a_blend_lies_between_the_source_and_the_students_average(tmp_path, monkeypatch, auto_run):
    choosing(monkeypatch, '75% trained')
    run = auto_run(tmp_path, {'custom_hooks.0.memory': 1})
    steps = dict(run, custom_hooks=run['custom_hooks'][1:], work_dir=str(tmp_path / 'steps'))
    run_training(copy.deepcopy(steps))
    each = [detector_weights(read_checkpoint(path))[KEY] for path in tmp_path.glob('steps/*.pth')]
    assert len(each) == 3 and not torch.equal(each[0], each[1])

    model, source = run_training(run).model, read_checkpoint(run['load_from'])['state_dict']
    expected = 0.75 * torch.stack(each).mean(dim=0) + 0.25 * source[KEY]
    torch.testing.assert_close(model.student.state_dict()[KEY], expected, rtol=0, atol=1e-7)
    assert_same(model.teacher.state_dict(), source)


def test_the_source_comes_back_whole_and_was_judged_on_unseen_images(
    tmp_path, monkeypatch, auto_run
):
    trained_on, real = set(), training.ConsensusTraining.training_batch

    def spy(term, step):
        trained_on.update(meta['img_path'] for meta in step.view.metas)
        return real(term, step)

    monkeypatch.setattr(training.ConsensusTraining, 'training_batch', spy)
    monkeypatch.setattr(trial, 'rank', lambda results: [*results][::-1])
    monkeypatch.setattr('mmsfdaca.methods.auto.decision.MARGIN', 100)
    run = auto_run(tmp_path, {'model.labeler.target_shares': [1.0]})
    runner = run_training(run)
    record = runner.message_hub.get_info('choice')
    assert [one['name'] for one in record['candidates']] == [
        *('source', 'corrected statistics', '50% trained', '75% trained', 'trained')
    ]
    assert (record['winner'], record['images']) == ('source', 5)
    assert_same(runner.model.student.state_dict(), read_checkpoint(run['load_from'])['state_dict'])
    paths = [runner.train_dataloader.dataset.get_data_info(at)['img_path'] for at in range(10)]
    assert trained_on == {paths[index] for index in split(10)[0]}


def test_a_short_run_labels_and_trains_on_fewer_images(tmp_path, monkeypatch, auto_run):
    monkeypatch.setattr(held_out, 'FEWEST_TRAINED_ON', 2)
    monkeypatch.setattr(held_out, 'VISITS', 25)  # of the 100 images that any run can afford
    runner = run_training(auto_run(tmp_path))
    assert sorted(runner.train_dataloader.sampler) == sorted(split(10)[0][:4])


def test_a_step_waits_for_the_device_four_times_beyond_the_detectors_own(tmp_path, auto_run):
    runner = run_training(auto_run(tmp_path, {'train_cfg.max_epochs': 1}))
    loader, for_proposals = runner.train_dataloader, 2  # which its own loss needs too
    batch = pseudo_collate([loader.dataset[at] for at in loader.sampler.indices[:4].tolist()])
    with counting(runner.model.train()) as counts:
        on_host(runner.model.train_step(batch, runner.optim_wrapper))
    assert 0 < counts.waits.total() <= 4 + for_proposals


def test_a_change_fades_towards_the_teacher(tmp_path, monkeypatch, auto_run):
    choosing(monkeypatch, 'trained')
    monkeypatch.setattr('mmsfdaca.methods.auto.decay.SHORTEST', 4)
    moves = []
    for memory in (1e9, 0.5):
        options = {'train_cfg.max_epochs': 1, 'custom_hooks.2.memory': memory}
        model = run_training(auto_run(tmp_path / str(memory), options)).model
        moves.append(model.student.state_dict()[KEY] - model.teacher.state_dict()[KEY])
    assert moves[0].norm() > 0
    assert (moves[1] - 0.75 * moves[0]).norm() < 0.01 * moves[0].norm()


def test_batches_as_on_a_gpu_give_the_same_labels_and_choice(tmp_path, monkeypatch, auto_run):
    run = auto_run(tmp_path, {'train_cfg.max_epochs': 1, 'model.precision': 'fp32'})
    for path in sorted(tmp_path.glob('images/*'))[::3]:
        Image.open(path).rotate(90, expand=True).save(path)  # so that a batch has two sizes
    alone = run_training(copy.deepcopy(run))
    expected = [one['score'] for one in alone.message_hub.pop_info('choice')['candidates']]
    monkeypatch.setattr('mmsfdaca.models.run.CPU_BATCH', 4)
    monkeypatch.setattr('mmsfdaca.models.source_free.CPU_PIXELS', 10**6)
    together = run_training(dict(run, work_dir=str(tmp_path / 'together')))
    labels = (own.model.labeler._remembered for own in (alone, together))
    for first, second in zip(*(own.values() for own in labels), strict=True):
        torch.testing.assert_close(first.scores.sum(), second.scores.sum(), atol=0, rtol=1e-3)
    scores = [one['score'] for one in together.message_hub.get_info('choice')['candidates']]
    assert scores == pytest.approx(expected, abs=1) and min(scores) > 0


@pytest.mark.parametrize('epoch', [1, 3])
def test_a_resumed_run_ends_with_the_same_weights_and_choice(
    tmp_path, monkeypatch, auto_run, epoch
):
    choosing(monkeypatch, 'trained')
    monkeypatch.setattr(step_size, 'PROBED_STEP', 1)
    run = auto_run(tmp_path, {'custom_hooks.1.limit': 0.1})
    unbroken = run_training(copy.deepcopy(run))
    record = unbroken.message_hub.pop_info('choice')
    resume = dict(resume=str(tmp_path / f'run/epoch_{epoch}.pth'), work_dir=str(tmp_path / 'again'))
    resumed = run_training(run | resume)
    assert_same(resumed.model.student.state_dict(), unbroken.model.student.state_dict())
    assert resumed.message_hub.get_info('choice') == record


@pytest.mark.parametrize(
    ('head', 'layers', 'shares'),
    [(0.1, 99, (0.25, 1)), (0.5, 99, (0.25, 0.16)), (0.8, 99, (0.25, 0)), (0.1, 1, None)],
)
def test_the_rate_falls_with_depth_and_with_the_square_of_the_excess(
    tmp_path, monkeypatch, auto_run, head, layers, shares
):
    changes = iter([0.4, 0.4, head])  # of mirroring, which sets a limit of 0.2, and of the backbone
    monkeypatch.setattr(step_size, 'change', lambda *_: next(changes))
    options = {'custom_hooks.1.limit': 0.5, 'custom_hooks.1.layers': layers}
    runner = run_training(auto_run(tmp_path, {'train_cfg.max_epochs': 1, **options}))
    state, student = runner.optim_wrapper.optimizer.state, runner.model.student
    backbone = [state[w]['share'] for w in student.backbone_parameters() if w in state]
    shares = shares or (1 / len(backbone), 1 / (len(state) - len(backbone)))
    assert (*set(backbone), state[student.rpn_head.rpn_cls.weight]['share']) == pytest.approx(
        shares
    )


def test_a_student_that_only_agrees_with_itself_does_not_win(tmp_path, monkeypatch, auto_run):
    def astray(model, net, images, *view):
        """The trained weights find three objects of their own, and miss the teacher's one."""
        is_source = torch.equal(*(own.state_dict()[KEY] for own in (model.student, model.teacher)))
        return [objects_at(0) if is_source else objects_at(20, 40, 60)] * len(images)

    monkeypatch.setattr(choice, 'predict_view', astray)
    monkeypatch.setattr(Consensus, 'fused', lambda _, __, view: [fuse([objects_at(0)])] * len(view))
    record = run_training(auto_run(tmp_path)).message_hub.get_info('choice')
    source, *_, trained = record['candidates']
    assert trained['score'] > source['score'] + 20 and trained['with_teacher'] == 0
    assert record['winner'] == 'source'


def test_a_run_that_collapses_hands_the_source_back(tmp_path, monkeypatch, auto_run):
    choosing(monkeypatch, 'trained')
    problems = iter([None, None, 'boxes are drifting'])
    monkeypatch.setattr('mmsfdaca.engine.guard.diagnose', lambda *_: next(problems))
    run = auto_run(tmp_path, {'default_hooks.guard.action': 'stop'})
    runner = run_training(run)
    assert runner.iter == 2 and runner.message_hub.get_info('choice')['winner'] == 'source'
    assert_same(runner.model.student.state_dict(), read_checkpoint(run['load_from'])['state_dict'])


@pytest.mark.parametrize(
    ('images', 'score_thr', 'reason'), [(4, 0.05, '10 images or more'), (10, 1.0, 'finds nothing')]
)
def test_with_too_little_to_judge_by_adapt_hands_the_source_back(
    tmp_path, images, score_thr, reason
):
    run = tiny_run(tmp_path, 'auto', {'model.detector.test_cfg.rcnn.score_thr': score_thr})
    for index in range(images):
        Image.new('RGB', (96, 64), (230, 190, 200 + index)).save(tmp_path / f'images/{index}.png')
    inputs = write_config(run, tmp_path / 'own.py'), run['load_from'], tmp_path / 'images'
    for resume in (False, True):
        summary = mmsfdaca.adapt(*inputs, tmp_path / 'out', resume=resume)
        assert reason in summary['stopped'] and summary['choice']['winner'] == 'source'
        assert_same(*(read_checkpoint(p)['state_dict'] for p in (summary['checkpoint'], inputs[1])))


def test_a_checkpoint_of_the_earlier_auto_exports_and_says_that_it_cannot_resume(
    tmp_path, auto_run
):
    run = auto_run(tmp_path, {'train_cfg.max_epochs': 1})
    run_training(copy.deepcopy(run))
    old = read_checkpoint(path := tmp_path / 'run/epoch_1.pth')
    old['state_dict']['labeler._extra_state'] = dict(lenses=[('plain', 0.0)], scores=(0.9, 0.5))
    old['meta']['mmsfdaca']['config']['custom_hooks'] = [dict(type='AnchorStudentHook')]
    del old['choice']
    write_checkpoint(path, old)
    exported = mmsfdaca.export(path, tmp_path / 'plain')['checkpoint']
    assert_same(read_checkpoint(exported)['state_dict'], detector_weights(old))
    with pytest.raises(InputError, match='earlier version'):
        run_training(dict(run, resume=True))


def test_artefacts_sink_in_every_image_and_after_a_resume(tmp_path, monkeypatch, auto_run):
    speck = objects_at(0)
    sunk = StaticArtefacts((3, 64, 96), speck.bboxes, speck.labels, torch.tensor([0.25]))
    monkeypatch.setattr(StaticArtefacts, 'of', lambda *_: sunk)
    monkeypatch.setattr(
        Consensus, '_predict', lambda _, __, own, *view: [objects_at(0, 30)] * len(own)
    )
    run = auto_run(tmp_path)
    resume = dict(resume=str(tmp_path / 'run/epoch_1.pth'), work_dir=str(tmp_path / 'again'))
    for own in (copy.deepcopy(run), run | resume):
        model = run_training(own).model
        for found in model.labeler.fused(model, model.context.images.load(range(10))):
            assert found.scores.tolist() == pytest.approx([0.25, 0.9])


def test_the_guard_watches_the_average_and_not_the_last_step(tmp_path, monkeypatch, auto_run):
    def blind(hook, runner, *args, **kwargs):
        runner.model.student.roi_head.bbox_head.fc_cls.bias.data[-1] = 100  # all is background

    monkeypatch.setattr(DecayToTeacherHook, 'after_train_iter', blind)
    monkeypatch.setattr('mmsfdaca.methods.auto.average.blend', lambda *_, keep: None)
    choosing(monkeypatch, 'trained')
    runner = run_training(auto_run(tmp_path, {'default_hooks.guard.action': 'stop'}))
    first, *later = (check['counts'] for check in guard_of(runner).history)
    assert sum(first) >= 10 and later == [first] * 3
