# ASFOD (A2SFOD), with its settings for Foggy Cityscapes.
changes = ('AutoContrast', 'Brightness', 'Color', 'Contrast', 'Equalize', 'Sharpness', 'Solarize')
strong = dict(
    type='RandAugment',
    aug_num=2,
    aug_space=[
        *([dict(type=name, prob=0.5)] for name in changes),
        [dict(type='Posterize', prob=0.5, min_mag=4.0, max_mag=8.0)],
        [dict(type='Equalize', prob=0.0)],  # the identity
    ],
)
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='SparseLabels', score_thr=0.8, nms_iou=0.3, per_class=10),
    terms=dict(halves=dict(type='SplitAlignment', transforms=[strong], weight=1.0)),
)
custom_hooks = [
    dict(type='ScaledTeacherEMAHook', alpha=0.99, interval=2500, published_steps=500_000),
]
del changes, strong
