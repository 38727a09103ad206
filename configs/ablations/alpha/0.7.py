# Table V.
_base_ = '../../sfdaca/c2f.py'

custom_hooks = [dict(type='TeacherEMAHook', alpha=0.7)]
