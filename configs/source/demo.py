# The demo's source detector: a narrow RetinaNet, trained from scratch on clear generated scenes.
_base_ = ['../_base_/scenarios/common.py', '../_base_/models/retinanet_r18.py']

model = _base_.detector
model.backbone.update(stem_channels=16, base_channels=16)
model.neck.update(in_channels=[32, 64], out_channels=32)
model.bbox_head.update(in_channels=32, feat_channels=32)
model.bbox_head.anchor_generator.scales = [2, 3]

metainfo = dict(classes=('car', 'person', 'sign'))
load, resize, boxes, pack = _base_.test_dataloader.dataset.pipeline
resize.scale = (256, 160)
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    dataset=dict(
        _delete_=True,
        type='LabeledDataset',
        data_root=_base_.data_root,
        ann_file='clear.json',
        metainfo=metainfo,
        pipeline=[load, boxes, dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')],
    ),
)
test_dataloader = dict(
    batch_size=8,  # the scenes are of one size, and too small to be worth a worker
    num_workers=0,
    dataset=dict(ann_file='fog_val.json', metainfo=metainfo, pipeline=[load, resize, boxes, pack]),
)
val_dataloader = val_evaluator = val_cfg = None

train_cfg = dict(max_epochs=1, epoch_length=400)
optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=3e-3, weight_decay=0.05))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=30),
    dict(type='CosineAnnealingLR', by_epoch=False, T_max=400),
]
