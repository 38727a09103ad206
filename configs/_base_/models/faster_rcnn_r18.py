# A Faster R-CNN small enough for a laptop's CPU: three stages of ResNet-18 and a narrow FPN.
_base_ = 'faster_rcnn_vgg16.py'

detector = dict(
    data_preprocessor=dict(pad_size_divisor=32),
    backbone=dict(
        _delete_=True,
        type='ResNet',
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        norm_eval=False,
    ),
    neck=dict(type='FPN', in_channels=[128, 256], out_channels=64, num_outs=3),
    rpn_head=dict(
        in_channels=64,
        feat_channels=64,
        anchor_generator=dict(strides=[8, 16, 32]),
        loss_bbox=dict(_delete_=True, type='L1Loss'),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=5), out_channels=64, featmap_strides=[8, 16]
        ),
        bbox_head=dict(
            _delete_=True,
            type='Shared2FCBBoxHead',
            in_channels=64,
            fc_out_channels=256,
            roi_feat_size=5,
            reg_class_agnostic=True,
            loss_bbox=dict(type='L1Loss'),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.6, min_pos_iou=0.2)),
        rpn_proposal=dict(nms_pre=400, max_per_img=300),
        rcnn=dict(sampler=dict(num=128)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=400, max_per_img=200)),
)
