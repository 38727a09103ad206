_base_ = '../_base_/scenarios/s2c.py'

model = _base_.detector
train_dataloader = dict(dataset=dict(_delete_=True, **_base_.source_dataset))
train_cfg = dict(max_epochs=1)
load_from = None
