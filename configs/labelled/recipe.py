# What `adapt --labelled` runs: `auto`'s training, first on the labelled images alone, and then
# beside the others, which that tuned detector labels.
_base_ = '../auto/recipe.py'

model = dict(
    labeler=dict(
        type='LabelledConsensus', views=[(0, 1.4, True), (0, 0.75, False), (0, 1.0, True)]
    ),
    terms=dict(consensus=dict(type='LabelledTraining')),
)
train_dataloader = dict(sampler=dict(type='DefaultSampler'))  # none is held out
custom_hooks = [dict(type='RoundsHook', relabel_at=[0.25]), *_base_.custom_hooks[1:]]
