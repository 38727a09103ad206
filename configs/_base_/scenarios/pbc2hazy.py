# Blood smears to the same ones under patchy haze.
_base_ = 'pbc2pbc.py'

train_dataloader = dict(dataset=dict(images='hazy_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='hazy_val.json'))
