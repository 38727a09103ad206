_base_ = '../source/c2f.py'

train_dataloader = dict(dataset=dict(ann_file='foggy-cityscapes-0.02_train.json'))
