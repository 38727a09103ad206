# The default recipe: a fixed teacher's consensus over several looks, taught softly.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='Consensus'),
    terms=dict(
        consensus=dict(
            type='ConsensusTraining',
            transforms=[
                dict(type='FlipAndRescale', scales=(0.8, 1.25)),
                dict(
                    type='StrongAugment', colour=0.2, hue=0, grey_prob=0, max_sigma=0, erasing=False
                ),
            ],
        ),
    ),
)
custom_hooks = [dict(type='AverageStudentHook')]

# Adam's steps do not depend on the scale of a detector's losses, so one rate serves every family.
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=1e-4, weight_decay=0),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=20)]
