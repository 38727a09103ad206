# The default recipe: a fixed teacher's consensus over several looks, taught softly.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='Consensus'),
    terms=dict(
        consensus=dict(
            type='ConsensusTraining',
            transforms=[
                dict(type='FlipAndRescale', scales=(0.7, 1.3)),
                dict(type='StrongAugment', hue=0.05, grey_prob=0.1, max_sigma=0, erasing=False),
            ],
        ),
    ),
)
custom_hooks = [dict(type='AverageStudentHook'), dict(type='AnchorStudentHook')]

# Adam's steps do not depend on the scale of a detector's losses, so one rate serves every family.
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=5e-5, weight_decay=0),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=20)]
