_base_ = '../source/c2b.py'

train_dataloader = dict(dataset=dict(ann_file='bdd100k-daytime_train.json'))
train_cfg = dict(max_epochs=1)
