# Ordinary training on Cityscapes' labels, with SF-DACA's transforms in a dataloader pipeline.
_base_ = '../source/c2f.py'

train_pipeline = [
    dict(type='LoadImage'),
    dict(type='LoadAnnotations'),
    dict(type='Resize', scale=(2000, 600), keep_ratio=True),
    dict(type='RandomFlip', prob=0.5),
    # Together or not at all: the crop halves each side, and the composite doubles it.
    dict(
        type='RandomApply',
        prob=0.5,
        transforms=[
            dict(type='RegionConfidenceCrop', outsiders='keep'),
            dict(type='QuadComposite'),
        ],
    ),
    dict(type='StrongAugment', prob=0.5),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='cityscapes_val.json'))
