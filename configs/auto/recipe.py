# The default recipe: a fixed teacher's consensus over several looks, taught softly on mosaics.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='Consensus'),
    terms=dict(
        consensus=dict(
            type='ConsensusTraining',
            tile_scales=(0.7, 1.3),
            transforms=[
                dict(type='StrongAugment', hue=0.05, grey_prob=0.1, max_sigma=0, erasing=False)
            ],
        ),
    ),
)
train_dataloader = dict(batch_size=4)  # one mosaic
custom_hooks = [dict(type='AverageStudentHook', memory=0.4), dict(type='AnchorStudentHook')]

# Its steps depend on the scale of neither the losses nor the weights, so one rate serves all.
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='RelativeMuon', lr=2e-3))
param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=20)]
