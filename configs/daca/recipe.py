# DACA. Not source-free: it trains on the scenario's labelled source_dataset too.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='ScoreThreshold', score_thr=0.1),
    terms=dict(
        source=dict(type='SourceTraining'),
        composite=dict(
            type='SelfTraining',
            labels_from='student',
            transforms=[dict(type='RegionConfidenceCrop'), dict(type='QuadComposite')],
        ),
    ),
    norm='live',
)
