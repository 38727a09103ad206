# Daytime road frames to real night rides.
_base_ = 'day2day.py'

train_dataloader = dict(dataset=dict(images='night_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='night_val.json'))
