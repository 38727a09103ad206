# What the mammography scenarios share.
_base_ = ['common.py', '../models/faster_rcnn_vgg16.py']

metainfo = dict(classes=('malignant',))
detector = dict(
    roi_head=dict(bbox_head=dict(num_classes=1)),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),  # low, so that the FROC curve reaches its last rate
)
source_dataset = dict(metainfo=metainfo)
train_dataloader = dict(dataset=dict(metainfo=metainfo))
val_dataloader = test_dataloader = dict(dataset=dict(metainfo=metainfo))
val_evaluator = test_evaluator = [*_base_.test_evaluator, dict(type='FROCMetric')]
