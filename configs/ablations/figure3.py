# Figure 3: the first steps without a teacher, scored often on part of the test set.
_base_ = '../sfdaca/c2f.py'

model = dict(terms=dict(teacher=None))
custom_hooks = []
train_cfg = dict(max_iters=1000)
default_hooks = dict(curve=dict(type='ScoreCurveHook', interval=25, images=100))
