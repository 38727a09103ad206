# Published COCO detectors on real shifts. These serve `benchmark`, which runs them as `adapt` does.
_base_ = 'common.py'

data_root = __import__('os').getenv('MMSFDACA_REAL', '../shared/real')

train_dataloader = dict(dataset=dict(data_root=data_root))
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(data_root=data_root))
detector_config = 'coco_yolo.py'
load_from = f'{data_root}/coco_yolo.pth'
