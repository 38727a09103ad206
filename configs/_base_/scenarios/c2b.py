# Cityscapes to BDD100K's daytime images.
_base_ = 'c2f.py'

train_dataloader = dict(dataset=dict(images='bdd100k-daytime_train.json'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='bdd100k-daytime_val.json'))
scored = ('person', 'rider', 'car', 'truck', 'bus', 'motorcycle', 'bicycle')
val_evaluator = test_evaluator = [
    dict(type='APMetric', classes=scored),
    dict(type='CenterInBoxMetric', classes=scored),
]
train_cfg = dict(epoch_length=3061)  # twelve of these are one pass over the 36,728 images
load_from = 'work_dirs/source/c2b/epoch_5.pth'
note = 'The mean is over seven classes, without train.'
del scored
