"""An MMDetection config with its checkpoint."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmengine.logging import print_log

from mmsfdaca.checkpoint import detector_weights, write_checkpoint
from mmsfdaca.config import config_text
from mmsfdaca.detectors.mmdet import configs
from mmsfdaca.detectors.mmdet.detector import MMDetDetector, build_network
from mmsfdaca.detectors.mmdet.export import exported_config
from mmsfdaca.detectors.mmdet.support import check_can_adapt
from mmsfdaca.detectors.saved import META_KEYS, SavedDetector
from mmsfdaca.files import PathLike, write_text

# Further training starts from the adapted weights. mmengine fills in the config's own folder.
LOAD_FROM = 'load_from = "{{fileDirname}}/adapted.pth"\n'


@dataclass
class SavedMMDet(SavedDetector):
    config: dict  # of a plain detector: see `configs.plain_config`
    which: str | None = None  # the network of a teacher and a student that `weights` came from
    own_loader: bool = False  # as its training checkpoint recorded it

    @classmethod
    def of(cls, config: dict, checkpoint: dict, path: PathLike, which: str | None) -> 'SavedMMDet':
        plain = configs.plain_config(config)
        if configs.augments_at_test_time(plain):
            note = 'Test-time augmentation is left out: images are shown once, at its first scale'
            print_log(note, 'current', logging.WARNING)
        which = which or configs.predicting_network(config['model'])
        classes = configs.class_names(config, checkpoint, path)
        own_loader = checkpoint['meta'].get('mmsfdaca', {}).get('own_loader', False)
        return cls(classes, detector_weights(checkpoint, which), path, plain, which, own_loader)

    def build(self) -> MMDetDetector:
        detector = MMDetDetector(build_network(self.config['model']))
        detector.class_names = self.classes
        return detector

    def pipeline(self, training: bool = False) -> list[dict]:
        """The test pipeline for images with no labels, in any format that `LoadImage` reads."""
        load, *steps = copy.deepcopy(configs.pipeline_of(self.config))
        # Padding would turn whole quadrants of a wide frame into filler, so each pass pads instead.
        dropped = {'LoadAnnotations', 'PackDetInputs'} | ({'Pad'} if training else set())
        own_keys = (key for step in steps for key in step.get('meta_keys', ()))
        keys: tuple[str, ...] = tuple(dict.fromkeys([*META_KEYS, *own_keys]))
        return [
            configs.own_loader_for(load),
            *(step for step in steps if configs.type_name(step) not in dropped),
            dict(type='PackDetInputs', meta_keys=keys),
        ]

    def run_settings(self) -> dict:
        check_can_adapt(self.config['model'])
        return dict(
            detector=self.config['model'],
            model=dict(pad_value=self._pad_value()),
            which=self.which,
            custom_imports=self.config.get('custom_imports'),
            optim_wrapper=self.config.get('optim_wrapper'),
            export_config={key: value for key, value in self.config.items() if key != 'model'},
        )

    def exported_files(self, out: PathLike) -> dict[str, str]:
        return dict(config=str(Path(out, 'adapted.py')), checkpoint=str(Path(out, 'adapted.pth')))

    def export(self, out: PathLike, own_loader: bool = False) -> dict[str, str]:
        files = self.exported_files(out)
        config = exported_config(self.config, self.classes, own_loader or self.own_loader)
        text = config_text(config) + (LOAD_FROM if config.get('train_cfg') else '')
        weights = {key: value.cpu().contiguous() for key, value in self.weights.items()}
        meta = dict(dataset_meta=dict(classes=self.classes))
        write_checkpoint(files['checkpoint'], dict(meta=meta, state_dict=weights))
        write_text(files['config'], text)
        return files

    def _pad_value(self) -> int | None:
        """The grey with which the test pipeline pads, if it does."""
        for step in configs.pipeline_of(self.config):
            if configs.type_name(step) == 'Pad':
                value = step.get('pad_val', 0)
                value = value.get('img', 0) if isinstance(value, dict) else value
                return int(value[0] if isinstance(value, Sequence) else value)
        return None
