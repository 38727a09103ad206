# CBIS-DDSM to RSNA-BSD1K.
_base_ = 'medical.py'

source_dataset = dict(ann_file='ddsm_train.json')
train_dataloader = dict(dataset=dict(images='rsna-bsd1k_train.json'))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='rsna-bsd1k_val.json'))
load_from = 'work_dirs/source/d2r/epoch_12.pth'
note = 'CBIS-DDSM, the source, has no normal cases, unlike the whole DDSM.'
