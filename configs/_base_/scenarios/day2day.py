# Daytime road frames, with no shift.
_base_ = 'mini.py'

metainfo = dict(classes=('car', 'person', 'truck', 'bus'))
detector = dict(
    rpn_head=dict(anchor_generator=dict(scales=[2, 4], ratios=[0.6, 1.0, 2.0])),
    roi_head=dict(bbox_roi_extractor=dict(finest_scale=32), bbox_head=dict(num_classes=4)),
)
source_dataset = dict(ann_file='day_train.json', metainfo=metainfo)
train_dataloader = dict(dataset=dict(images='day_train', metainfo=metainfo))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='day_val.json', metainfo=metainfo))
detector_config = 'day_r18.py'
load_from = f'{_base_.data_root}/day_r18.pth'
