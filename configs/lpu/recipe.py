# LPU's soft proposal training. Approximate: its values rest on recall, and it lacks a loss term.
approximate = True

model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.8),
    terms=dict(
        proposals=dict(
            type='SoftProposalTraining', transforms=[dict(type='StrongAugment')], low_thr=0.1
        )
    ),
    output='teacher',
)
custom_hooks = [dict(type='ScaledTeacherEMAHook', alpha=0.996, published_steps=2975)]
