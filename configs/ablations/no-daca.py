# Table VI: the teacher's loss alone, on the unaugmented image.
_base_ = '../sfdaca/c2f.py'

model = dict(terms=dict(composite=None))
