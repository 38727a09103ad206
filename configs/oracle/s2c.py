_base_ = '../source/s2c.py'

train_dataloader = dict(dataset=dict(ann_file='cityscapes_train.json'))
train_cfg = dict(max_epochs=5)
