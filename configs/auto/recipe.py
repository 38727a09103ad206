# The default recipe: a fixed teacher's fused test-time views, taught softly on mosaics. Held-out
# images then choose what is handed over.
model = dict(
    type='SourceFreeDetector',
    labeler=dict(type='Consensus'),
    terms=dict(
        consensus=dict(
            type='ConsensusTraining',
            tile_scales=(0.7, 1.3),
            side=0.75,
            transforms=[
                dict(type='StrongAugment', hue=0.05, grey_prob=0.1, max_sigma=0, erasing=False)
            ],
        ),
    ),
)
train_dataloader = dict(batch_size=4, sampler=dict(type='HeldOutSampler'))  # four make a mosaic
custom_hooks = [
    dict(type='ChooseWeightsHook', memory=0.4),
    dict(type='StepSizeHook'),
    dict(type='DecayToTeacherHook', memory=0.5),
]

# The highest rate: StepSizeHook lowers it to suit the detector.
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='RelativeMuon', lr=3e-3, interval=4))
param_scheduler = [dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=30)]
