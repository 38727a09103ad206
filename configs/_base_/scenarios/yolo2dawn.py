# YOLOv5n, from COCO to DAWN's real fog.
_base_ = 'real.py'

train_dataloader = dict(dataset=dict(images='dawn'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='dawn.json'))
note = 'Tested on the images adapted on, whose labels adaptation does not see.'
