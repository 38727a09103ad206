# SF-UT: a mean teacher in which both networks normalise by each target batch.
_base_ = '../mean-teacher/recipe.py'

model = dict(labeler=dict(type='BatchStatisticsThreshold'), norm='live')
