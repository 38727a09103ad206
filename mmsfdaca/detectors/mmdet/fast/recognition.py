"""Which detectors `QuickHeads` reproduces. Anything else takes the general path."""

from collections.abc import Mapping

from mmcv.ops import RoIAlign
from mmdet import models
from mmdet.models import task_modules as tasks
from mmdet.models.task_modules.samplers import RandomSampler

BOX_LOGIC = (
    *('loss_and_target', 'loss', 'get_targets', '_get_targets_single'),
    *('predict_by_feat', '_predict_by_feat_single'),
)


def is_recognised(detector: models.BaseDetector) -> bool:
    """Whether it is a Faster or Mask R-CNN whose heads are made of the usual parts."""
    if type(detector) not in (models.FasterRCNN, models.MaskRCNN) or not detector.with_rpn:
        return False
    rpn, roi = detector.rpn_head, detector.roi_head
    return bool(
        _is(rpn, models.RPNHead)
        and _is(roi, models.StandardRoIHead, with_shared_head=False)
        and rpn.train_cfg
        and roi.train_cfg
        and _usual_rpn(rpn)
        and _usual_roi_head(roi)
        and _usual_nms(rpn.test_cfg)
        and _usual_nms(roi.test_cfg)
        and _usual_nms(detector.train_cfg.get('rpn_proposal', rpn.test_cfg))
    )


def _is(part: object, kind: type, **settings: object) -> bool:
    """A subclass may have changed anything, so the type must be exact."""
    return type(part) is kind and all(getattr(part, k) == value for k, value in settings.items())


def _usual_rpn(rpn: models.RPNHead) -> bool:
    return (
        _is(rpn.prior_generator, tasks.AnchorGenerator, use_box_type=False)
        and _usual_losses(rpn, use_sigmoid=True)
        and _usual_sampling(rpn.assigner, rpn.sampler, rpn.train_cfg)
        and not rpn.sampler.add_gt_as_proposals
    )


def _usual_roi_head(roi: models.StandardRoIHead) -> bool:
    head, extractor = roi.bbox_head, roi.bbox_roi_extractor
    return (
        all(getattr(type(head), name, None) is getattr(models.BBoxHead, name) for name in BOX_LOGIC)
        and head.with_cls
        and head.with_reg
        and _is(extractor, models.SingleRoIExtractor)
        and _is(extractor.roi_layers[0], RoIAlign, pool_mode='avg')
        and _usual_losses(head, use_sigmoid=False)
        and _usual_sampling(roi.bbox_assigner, roi.bbox_sampler, roi.train_cfg)
    )


def _usual_losses(head: models.RPNHead | models.BBoxHead, use_sigmoid: bool) -> bool:
    coding = dict(clip_border=True, add_ctr_clamp=False, use_box_type=False)
    entropy = dict(use_sigmoid=use_sigmoid, use_mask=False, class_weight=None, ignore_index=None)
    distances = (models.L1Loss, models.SmoothL1Loss)
    return (
        _is(head.bbox_coder, tasks.DeltaXYWHBBoxCoder, **coding)
        and _is(head.loss_cls, models.CrossEntropyLoss, reduction='mean', **entropy)
        and any(_is(head.loss_bbox, kind, reduction='mean') for kind in distances)
        and not head.reg_decoded_bbox
    )


def _usual_sampling(assigner: tasks.MaxIoUAssigner, sampler: object, config: Mapping) -> bool:
    matching = dict(gt_max_assign_all=True, ignore_wrt_candidates=True, perm_repeat_gt_cfg=None)
    return (
        _is(assigner, tasks.MaxIoUAssigner, **matching)
        and _is(assigner.iou_calculator, tasks.BboxOverlaps2D, dtype=None)
        and isinstance(assigner.neg_iou_thr, float)
        and _is(sampler, RandomSampler, neg_pos_ub=-1)
        and config['pos_weight'] <= 0
    )


def _usual_nms(config: Mapping | None) -> bool:
    nms = (config or {}).get('nms') or {}
    return nms.keys() == {'type', 'iou_threshold'} and nms['type'] == 'nms'
