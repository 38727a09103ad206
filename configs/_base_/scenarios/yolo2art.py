# YOLOv5n, from COCO to People-Art's paintings and cartoons.
_base_ = 'real.py'

train_dataloader = dict(dataset=dict(images='art_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='art_val.json'))
