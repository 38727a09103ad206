"""Refusing, from its config alone, a model that could not be run or adapted."""

from importlib.metadata import version
from importlib.util import find_spec

from mmsfdaca import compat
from mmsfdaca.config.text import nested_dicts
from mmsfdaca.errors import InputError

DISTILS = "learns from a second model; give the student's own config, which takes the same weights"
NO_DETECTORS = dict(
    BaseReID='tells identities apart, and finds no boxes',
    Detectron2Wrapper="wraps another framework's model, which hides its features",
    FastRCNN='needs proposals made beforehand; give a Faster R-CNN',
    KnowledgeDistillationSingleStageDetector=DISTILS,
    LAD=DISTILS,
    PanopticFPN='gives a panoptic map, and no boxes',
    RPN='gives proposals, which have no class',
)
# The parts whose ops have no stand-in.
COMPILED = {
    *('carafe', 'FPN_CARAFE', 'DeformRoIPoolPack', 'ModulatedDeformRoIPoolPack'),
    *('GARPNHead', 'GARetinaHead'),
}
COMPILED_IN_TRAINING = {'ScoreHLRSampler'}


def check_can_predict(model: dict) -> None:
    name = model['type']
    if name in NO_DETECTORS:
        raise InputError(f'{name} {NO_DETECTORS[name]}')
    if name == 'BoxInst' and not find_spec('skimage'):
        raise InputError('BoxInst needs the package scikit-image')
    if model.keys() & {'tracker', 'track_head'}:
        raise InputError(f"{name} tracks objects through video; give its detector's own config")
    if 'panoptic_fusion_head' in model and not (model.get('test_cfg') or {}).get('instance_on'):
        raise InputError(f'{name} gives no boxes unless model.test_cfg.instance_on is set')
    if any(part.get('num_cp') for part in nested_dicts(model)) and not find_spec('fairscale'):
        raise InputError(f'{name} needs the package fairscale, or else num_cp=0')
    if 'language_model' in model and not _has_transformers_4():
        raise InputError(f"MMDetection's {name} needs the package transformers, before version 5")
    _check_ops(model, COMPILED)


def check_can_adapt(model: dict) -> None:
    assigns = any(part.keys() & {'anchor_generator', 'decoder'} for part in nested_dicts(model))
    if assigns and not model.get('train_cfg'):
        raise InputError('the config has no model.train_cfg: give the one that trained the model')
    if model['type'] == 'GLIP' and 'loss_bbox' not in model['bbox_head']:
        raise InputError('this GLIP config has no losses: give one of those for fine-tuning')
    if any(part.get('num_stuff_classes') for part in nested_dicts(model)):
        raise InputError(f'{model["type"]} has stuff classes, which training on boxes would erase')
    if model['type'] == 'PAA' and not find_spec('sklearn'):
        raise InputError('PAA needs the package scikit-learn to train')
    _check_ops(model, COMPILED_IN_TRAINING)


def _check_ops(model: dict, compiled: set[str]) -> None:
    for name in (part.get('type') for part in nested_dicts(model)):
        if name in compiled and compat.ops_are_stand_ins():
            raise compat.MissingOp(name)


def _has_transformers_4() -> bool:
    return bool(find_spec('transformers')) and version('transformers').startswith('4.')
