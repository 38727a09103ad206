_base_ = ['../_base_/scenarios/day2fog.py', '../sfdaca/recipe.py']

model = dict(detector=_base_.detector)
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.7)]
