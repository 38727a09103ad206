custom_imports = dict(imports=['mirror'])  # from the working directory
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.8),
    terms=dict(
        labels=dict(type='SelfTraining', transforms=[dict(type='StrongAugment')]),
        mirror=dict(type='MirrorConsistency', weight=0.5),
    ),
)
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.9)]
