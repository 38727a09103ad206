# AdaBN, then ordinary training on strong views of that model's labels. The teacher never moves.
_base_ = '../mean-teacher/recipe.py'

model = dict(
    labeler=dict(type='FixedLabels', score_thr=0.7),
    terms=dict(statistics=dict(type='AdaBN')),
    norm='live',
    output='student',
)
custom_hooks = []
