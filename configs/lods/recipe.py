# LODS, with its settings for Foggy Cityscapes and a far shorter training of the style net.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0),  # never asked: the term labels proposals
    terms=dict(overlook=dict(type='OverlookStyle', strength=0.4, score_thr=0.8)),
)
custom_hooks = [
    dict(type='ScaledTeacherEMAHook', alpha=0.999, published_steps=2975),
]
