"""mmengine's runner, with checkpoints that can be trusted."""

import copy
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.utils.checkpoint
from mmdet.registry import RUNNERS
from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import Runner
from mmengine.utils import apply_to
from torch import Tensor, nn

from mmsfdaca import checkpoint as checkpoints
from mmsfdaca.compat import start_method
from mmsfdaca.compat.devices import on_gpu, using_device
from mmsfdaca.detectors.mmdet.configs import class_counts
from mmsfdaca.detectors.mmdet.detector import MMDetDetector
from mmsfdaca.detectors.mmdet.fast import in_channels_last, predicting_quickly
from mmsfdaca.detectors.mmdet.masks import giving_boxes
from mmsfdaca.detectors.modes import standing_in
from mmsfdaca.engine.access import bare_model, check_not_diverged
from mmsfdaca.engine.batches import seed_everything
from mmsfdaca.engine.fused_optimizer import with_fused_optimizer
from mmsfdaca.engine.ranks import join_ranks
from mmsfdaca.errors import InputError
from mmsfdaca.files import PathLike
from mmsfdaca.models import SourceFreeDetector
from mmsfdaca.models.run import RunContext


def saved_checkpoints(work_dir: PathLike) -> list[Path]:
    """A run's checkpoints, oldest first. They appear only when whole, so all of them are good."""
    saved = [p for p in Path(work_dir).glob('*.pth') if re.fullmatch(r'(epoch|iter)_\d+', p.stem)]
    return sorted(saved, key=lambda path: path.stat().st_mtime_ns)


@RUNNERS.register_module()
class SafeRunner(Runner):
    """Reads checkpoints without running their code, refuses misfits, and saves atomically.

    `resume` is a checkpoint's path, or True for the newest in `work_dir`.
    """

    _has_loaded: bool
    # An earlier run's checkpoints, to delete once this one is known to start.
    replaces: Sequence[Path] = ()

    def setup_env(self, env_cfg: dict) -> None:
        if not on_gpu():  # there mmengine does so itself, by the config's `dist_cfg`
            join_ranks(self.launcher)
        # mmengine would fork on macOS too, whose system libraries do not survive it.
        super().setup_env(dict(dict(mp_cfg=dict(mp_start_method=start_method())), **env_cfg))

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if self.distributed and not on_gpu():
            options = dict(broadcast_buffers=False, find_unused_parameters=True)
            return MMDistributedDataParallel(module=revert_sync_batchnorm(model), **options)
        with using_device():  # under another program than ours, none has been chosen yet
            return super().wrap_model(model_wrapper_cfg, model)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        return with_fused_optimizer(super().build_optim_wrapper, optim_wrapper)

    def train(self) -> nn.Module:
        if isinstance(model := bare_model(self), SourceFreeDetector):
            model.attach(RunContext(self))
            for net in (model.student, model.teacher):
                if isinstance(net, MMDetDetector):
                    net.class_names = tuple(_metainfo(self.train_dataloader).get('classes', ()))
        # `with_cp` is reentrant by default, which DDP refuses if a layer runs twice or not at all.
        recompute = partial(torch.utils.checkpoint.checkpoint, use_reentrant=False)
        with standing_in(torch.utils.checkpoint, checkpoint=recompute):
            return super().train()

    def test(self) -> dict:
        model = bare_model(self)
        with predicting_quickly(in_channels_last(model)), giving_boxes(model):
            return super().test()

    def register_hooks(self, *args: Any, **kwargs: Any) -> None:
        super().register_hooks(*args, **kwargs)
        for hook in self.hooks:
            if not isinstance(hook, CheckpointHook):
                continue
            if hook.max_keep_ckpts == 1:  # it prunes before it saves: a full disk would leave none
                hook.max_keep_ckpts = 2
            if hook.save_best and isinstance(bare_model(self), SourceFreeDetector):
                self.logger.warning(
                    'save_best picks by target labels: best_*.pth is not label-free'
                )

    def dump_config(self) -> None:
        source = Path(self.cfg.filename or 'config.py')
        if Path(self.work_dir, source.name).resolve() != source.resolve():  # never over the input
            super().dump_config()

    def _init_model_weights(self) -> None:
        if not self._load_from and not self._resume:  # or `init_cfg` downloads what is overwritten
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        model = bare_model(self)
        if self._resume:
            paths = saved_checkpoints(self.work_dir) if self._resume is True else [self._resume]
            if not paths:
                raise InputError(f'there is no checkpoint in {self.work_dir} to resume from')
            self.resume(str(paths[-1]), map_location='cpu')
        elif self._load_from:
            self.load_checkpoint(self._load_from)
            if isinstance(model, SourceFreeDetector) and self._is_training():
                self.call_hook('before_prepare')
                seed_everything(self.seed)
                model.prepare(model.context.images)
        elif isinstance(model, SourceFreeDetector):
            raise InputError('adaptation needs a trained detector: set load_from to its checkpoint')
        for path in self.replaces:
            path.unlink(missing_ok=True)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        model = bare_model(self)
        starts_adapting = (
            isinstance(model, SourceFreeDetector) and self._is_training() and not self._resume
        )
        read = model.student.read_source if starts_adapting else checkpoints.read_checkpoint
        checkpoint = read(filename)
        if self._resume and 'optimizer' not in checkpoint:
            raise InputError(f'cannot resume from {filename}: it holds no optimiser state')
        checkpoint['meta'].pop('config', None)  # mmengine would execute this text
        checkpoint['message_hub'] = _progress(checkpoint.get('message_hub', {}))
        loader = self.train_dataloader if self._is_training() else self._evaluated_loader()
        most = max(class_counts(self.cfg.get('model')), default=None)
        self._classes = checkpoints.stored_classes(checkpoint, most)
        checkpoints.check_classes(self._classes, _metainfo(loader).get('classes'), filename)
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        weights = checkpoint['state_dict']
        if starts_adapting or not checkpoints.is_teacher_student(model.state_dict()):
            weights = checkpoints.detector_weights(checkpoint, self.cfg.get('which'))
        if isinstance(model, SourceFreeDetector) and not checkpoints.is_teacher_student(weights):
            for net in (model.student, model.teacher):
                checkpoints.load_weights(net.network, weights, filename)
        else:
            checkpoints.load_weights(model, weights, filename)
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}')
        return checkpoint

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: dict | None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict | None = None,
        by_epoch: bool = True,
        backend_args: dict | None = None,
    ) -> None:
        model = bare_model(self)
        check_not_diverged(model, self)
        described = _metainfo(self.train_dataloader)
        if 'classes' not in described and getattr(self, '_classes', None):
            described = dict(described, classes=self._classes)
        checkpoint = dict(
            meta=dict(epoch=self.epoch + by_epoch, iter=self.iter + (not by_epoch)) | (meta or {}),
            state_dict=model.state_dict(),
            message_hub=_progress(dict(runtime_info=self.message_hub.runtime_info)),
        )
        checkpoint['meta'].update(
            seed=self.seed,
            dataset_meta=described,
            mmsfdaca=dict(
                format=checkpoints.FORMAT,
                config=self.cfg.to_dict(),
                own_loader=getattr(self.train_dataloader.dataset, 'needs_own_loader', False),
            ),
        )
        if save_optimizer:
            checkpoint['optimizer'] = self.optim_wrapper.state_dict()
        if save_param_scheduler and self.param_schedulers:
            has_state = lambda item: hasattr(item, 'state_dict')  # noqa: E731
            states = apply_to(self.param_schedulers, has_state, lambda item: item.state_dict())
            checkpoint['param_schedulers'] = states
        self.call_hook('before_save_checkpoint', checkpoint=checkpoint)
        on_host = apply_to(checkpoint, lambda item: isinstance(item, Tensor), Tensor.cpu)
        checkpoints.write_checkpoint(Path(out_dir, filename), on_host)

    def _is_training(self) -> bool:
        return self._train_loop is not None and not isinstance(self._train_loop, dict)

    def _evaluated_loader(self) -> torch.utils.data.DataLoader:
        testing = self._test_loop is not None and not isinstance(self._test_loop, dict)
        return self.test_dataloader if testing else self.val_dataloader


def _metainfo(loader: torch.utils.data.DataLoader) -> dict:
    return copy.deepcopy(getattr(loader.dataset, 'metainfo', {}))


def _progress(hub: dict) -> dict:
    """The part of a message hub that resuming needs: numbers, and no text, path or object."""
    info = hub.get('runtime_info', {})
    kept: dict = {key: float(value) for key, value in info.items() if key.startswith('best_score')}
    if 'keep_ckpt_ids' in info:
        kept['keep_ckpt_ids'] = [int(step) for step in info['keep_ckpt_ids']]
    return dict(log_scalars={}, runtime_info=kept, resumed_keys=dict.fromkeys(kept, True))
