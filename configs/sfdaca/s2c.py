_base_ = ['../_base_/scenarios/s2c.py', 'recipe.py']

model = dict(detector=_base_.detector, labeler=dict(score_thr=0.95))
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.9)]
