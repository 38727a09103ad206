# SIM10k to Cityscapes, cars only.
_base_ = 'k2c.py'

source_dataset = dict(ann_file='sim10k_train.json')
load_from = 'work_dirs/source/s2c/epoch_1.pth'
