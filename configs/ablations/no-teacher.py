# The composite's loss alone.
_base_ = '../sfdaca/c2f.py'

model = dict(terms=dict(teacher=None))
custom_hooks = []
