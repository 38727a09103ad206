_base_ = '../_base_/scenarios/c2b.py'

model = _base_.detector
train_dataloader = dict(dataset=dict(_delete_=True, **_base_.source_dataset))
train_cfg = dict(_delete_=True, type='ResumableTrainLoop', max_epochs=5)
load_from = None
