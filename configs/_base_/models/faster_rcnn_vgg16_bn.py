# The paper's detector with BatchNorm after each convolution, as SF-UT and AdaBN need.
_base_ = 'faster_rcnn_vgg16.py'

detector = dict(
    backbone=dict(batch_norm=True, frozen_blocks=0, pretrained='vgg16_bn'),
    roi_head=dict(bbox_head=dict(pretrained='vgg16_bn')),
)
