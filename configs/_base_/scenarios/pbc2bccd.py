# Blood smears to those of another lab.
_base_ = 'pbc2pbc.py'

train_dataloader = dict(dataset=dict(images='bccd_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='bccd_val.json'))
