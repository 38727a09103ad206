# KITTI to Cityscapes, cars only.
_base_ = ['common.py', '../models/faster_rcnn_vgg16.py']

metainfo = dict(classes=('car',))
detector = dict(roi_head=dict(bbox_head=dict(num_classes=1)))
source_dataset = dict(ann_file='kitti_train.json', metainfo=metainfo)
train_dataloader = dict(dataset=dict(images='cityscapes_train.json', metainfo=metainfo))
val_dataloader = test_dataloader = dict(
    dataset=dict(ann_file='cityscapes_val.json', metainfo=metainfo)
)
load_from = 'work_dirs/source/k2c/epoch_1.pth'
