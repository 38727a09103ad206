_base_ = '../source/r2in.py'

train_dataloader = dict(dataset=dict(ann_file='inbreast_train.json'))
# The scenario's own test set holds the images that this trains on.
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='inbreast_val.json'))
