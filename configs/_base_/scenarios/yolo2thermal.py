# YOLOv5n, from COCO to HIT-UAV's infrared pictures from a drone.
_base_ = 'real.py'

train_dataloader = dict(dataset=dict(images='thermal_train'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='thermal_val.json'))
