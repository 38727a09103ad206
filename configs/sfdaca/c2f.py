_base_ = ['../_base_/scenarios/c2f.py', 'recipe.py']

model = dict(detector=_base_.detector, labeler=dict(score_thr=0.5))
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.95)]
