# SOAP, with its settings for Foggy Cityscapes.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0),  # never asked for a label
    terms=dict(consistency=dict(type='PerturbationConsistency', keep=0.8)),
)
custom_hooks = [
    dict(type='ScaledTeacherEMAHook', alpha=0.99, published_steps=2975),
    dict(
        type='TermOptimizerHook',
        term='consistency',
        optimizer=dict(type='Adam', lr=1e-3, betas=(0.5, 0.999)),
    ),
]
