# Cityscapes to Foggy Cityscapes, at its densest fog.
_base_ = ['common.py', '../models/faster_rcnn_vgg16.py']

metainfo = dict(
    classes=('person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle')
)
detector = dict(roi_head=dict(bbox_head=dict(num_classes=8)))
source_dataset = dict(ann_file='cityscapes_train.json', metainfo=metainfo)
train_dataloader = dict(dataset=dict(images='foggy-cityscapes-0.02_train.json', metainfo=metainfo))
val_dataloader = test_dataloader = dict(
    dataset=dict(ann_file='foggy-cityscapes-0.02_val.json', metainfo=metainfo)
)
load_from = 'work_dirs/source/c2f/epoch_5.pth'
note = 'The fog is level 0.02; the SF-DACA paper does not give its level.'
