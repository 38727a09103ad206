_base_ = '../_base_/scenarios/d2r.py'

model = _base_.detector
train_dataloader = dict(dataset=dict(_delete_=True, **_base_.source_dataset))
load_from = None
