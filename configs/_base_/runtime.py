default_scope = 'mmdet'
custom_imports = dict(imports=['mmsfdaca'])
runner_type = 'SafeRunner'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2),
    guard=dict(type='HealthGuardHook', action='warn'),
)
log_processor = dict(
    type='LogProcessor', window_size=50, by_epoch=False, mean_pattern='.*(loss|time|labels|score).*'
)
visualizer = dict(type='DetLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')])

randomness = dict(seed=0)
find_unused_parameters = True
