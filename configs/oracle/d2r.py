_base_ = '../source/d2r.py'

train_dataloader = dict(dataset=dict(ann_file='rsna-bsd1k_train.json'))
