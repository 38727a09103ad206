# The mini benchmark: small images, trained detectors, and a run short enough for two CPU cores.
_base_ = ['common.py', '../models/faster_rcnn_r18.py']

data_root = __import__('os').getenv('MMSFDACA_MINI', '../shared/mini')

source_dataset = _base_.source_dataset
train_dataloader = _base_.train_dataloader
val_dataloader = test_dataloader = _base_.val_dataloader
for dataset in (source_dataset, train_dataloader.dataset, val_dataloader.dataset):
    dataset.data_root = data_root
    for step in dataset.pipeline:
        if step.type == 'Resize':
            step.scale = (640, 360)
del dataset, step

train_dataloader.num_workers = val_dataloader.num_workers = 0
train_cfg = dict(epoch_length=20, val_interval=12)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
