# A dense detector on the trunk of the small Faster R-CNN.
_base_ = 'faster_rcnn_r18.py'

detector = dict(
    _delete_=True,
    type='RetinaNet',
    data_preprocessor=_base_.detector.data_preprocessor,
    backbone=_base_.detector.backbone,
    neck=_base_.detector.neck,
    bbox_head=dict(
        type='RetinaHead',
        num_classes=3,
        in_channels=64,
        feat_channels=64,
        stacked_convs=1,
        anchor_generator=dict(
            type='AnchorGenerator', scales=[3, 4.2], ratios=[0.6, 1.0, 2.0], strides=[8, 16, 32]
        ),
        loss_cls=dict(type='FocalLoss', use_sigmoid=True),
        loss_bbox=dict(type='L1Loss'),
    ),
    train_cfg=dict(
        assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.4),
        sampler=dict(type='PseudoSampler'),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=500, score_thr=0.05, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100
    ),
)
