# Daytime road frames to other rides under synthetic fog.
_base_ = 'day2day.py'

train_dataloader = dict(dataset=dict(images='fog_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='fog_val.json'))
