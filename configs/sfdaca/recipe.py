# SF-DACA, Algorithm 1.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.5),
    terms=dict(
        teacher=dict(type='SelfTraining', labels_from='teacher'),
        composite=dict(
            type='SelfTraining',
            labels_from='student',
            transforms=[dict(type='RegionConfidenceCrop'), dict(type='QuadComposite')],
        ),
    ),
)
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.9)]
