# A dense detector for the mini benchmark's blood smears. Its backbone starts from the one that the
# benchmark's Faster R-CNN learnt on the same images.
_base_ = ['../_base_/scenarios/common.py', '../_base_/models/retinanet_r18.py']

data_root = __import__('os').getenv('MMSFDACA_MINI', '../shared/mini')

model = _base_.detector
model.backbone.init_cfg = dict(
    type='Pretrained', checkpoint=f'{data_root}/pbc_r18.pth', prefix='backbone.'
)
model.bbox_head.anchor_generator.update(scales=[3, 4, 5.3], ratios=[1.0])

smears = dict(data_root=data_root, metainfo=dict(classes=('wbc', 'rbc', 'platelet')))
load, resize, boxes, pack = _base_.test_dataloader.dataset.pipeline
resize.scale = (480, 360)
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    dataset=dict(
        _delete_=True,
        type='LabeledDataset',
        ann_file='pbc_train.json',
        pipeline=[load, boxes, resize, dict(type='RandomFlip', prob=0.5), pack],
        **smears,
    ),
)
val_dataloader = test_dataloader = dict(
    num_workers=0,
    dataset=dict(ann_file='pbc_val.json', pipeline=[load, resize, boxes, pack], **smears),
)

train_cfg = dict(max_epochs=1, epoch_length=350)
optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=1e-3, weight_decay=0.05))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=30),
    dict(type='CosineAnnealingLR', by_epoch=False, T_max=350),
]
