# CBIS-DDSM to INbreast.
_base_ = 'r2in.py'

source_dataset = dict(ann_file='ddsm_train.json')
load_from = 'work_dirs/source/d2in/epoch_12.pth'
note = f'CBIS-DDSM, the source, has no normal cases, unlike the whole DDSM. {_base_.note}'
