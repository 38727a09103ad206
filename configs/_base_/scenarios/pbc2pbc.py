# Blood smears, with no shift.
_base_ = 'mini.py'

metainfo = dict(classes=('wbc', 'rbc', 'platelet'))
detector = dict(
    rpn_head=dict(anchor_generator=dict(scales=[3, 5], ratios=[1.0])),
    roi_head=dict(bbox_roi_extractor=dict(finest_scale=40), bbox_head=dict(num_classes=3)),
)
source_dataset = dict(ann_file='pbc_train.json', metainfo=metainfo)
train_dataloader = dict(dataset=dict(images='pbc_train', metainfo=metainfo))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='pbc_val.json', metainfo=metainfo))
detector_config = 'pbc_r18.py'
load_from = f'{_base_.data_root}/pbc_r18.pth'
