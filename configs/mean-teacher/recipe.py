# Mean teacher: SF-UT with frozen BatchNorm, so for any detector.
strong = [dict(type='RandomFlip', prob=0.5), dict(type='StrongAugment')]
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.8),
    terms=dict(strong=dict(type='SelfTraining', transforms=strong)),
    output='teacher',
)
custom_hooks = [dict(type='ScaledTeacherEMAHook', alpha=0.9996, published_steps=100_000)]
param_scheduler = dict(type='ScaledWarmUp', steps=1000, published_steps=100_000, by_epoch=False)
del strong
