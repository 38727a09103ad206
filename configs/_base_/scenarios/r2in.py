# RSNA-BSD1K to INbreast.
_base_ = 'medical.py'

source_dataset = dict(ann_file='rsna-bsd1k_train.json')
train_dataloader = dict(dataset=dict(images='inbreast_train.json'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='inbreast_all.json'))
load_from = 'work_dirs/source/r2in/epoch_12.pth'
note = (
    'The test set is all of INbreast, the images adapted on included; the oracle is tested on the '
    'held-out patients alone. Published results use other boxes, unless convert had --labels.'
)
