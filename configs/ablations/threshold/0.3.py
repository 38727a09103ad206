# Table IV, which the paper ran at alpha 0.9.
_base_ = '../../sfdaca/c2f.py'

model = dict(labeler=dict(score_thr=0.3))
custom_hooks = [dict(type='TeacherEMAHook', alpha=0.9)]
