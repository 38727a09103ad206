# AdaBN: new BatchNorm statistics, and no training.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0),  # never asked for a label
    terms=dict(statistics=dict(type='AdaBN')),
)
custom_hooks = [dict(type='NoTrainingHook')]
