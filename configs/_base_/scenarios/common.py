# What every scenario shares. One that inherits this sets the files, classes and scale.
_base_ = '../runtime.py'

# mmengine's own template for variables fails on the backslashes of a Windows path.
data_root = __import__('os').getenv('MMSFDACA_DATA', 'data')

load = dict(type='LoadImage')
resize = dict(type='Resize', scale=(2000, 600), keep_ratio=True)  # short side 600
boxes = dict(type='LoadAnnotations')
pack = dict(
    type='PackDetInputs',
    meta_keys=('img_id', 'img_path', 'file_name', 'ori_shape', 'img_shape', 'scale_factor'),
)

# The labelled source images. Adaptation never builds this; source and oracle configs do.
source_dataset = dict(
    type='LabeledDataset',
    data_root=data_root,
    pipeline=[load, boxes, resize, dict(type='RandomFlip', prob=0.5), pack],
)
train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='UnlabeledDataset', data_root=data_root, pipeline=[load, resize, pack]),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='LabeledDataset',
        data_root=data_root,
        test_mode=True,
        pipeline=[load, resize, boxes, pack],
    ),
)
val_evaluator = test_evaluator = [dict(type='APMetric'), dict(type='CenterInBoxMetric')]

train_cfg = dict(type='ResumableTrainLoop', max_epochs=12)
val_cfg = dict(type='BothNetworksValLoop')
test_cfg = dict(type='TestLoop')
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4)
)
del load, resize, boxes, pack
