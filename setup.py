"""Ship the top-level `configs/` inside the package; everything else is in setup.cfg."""

from setuptools import find_namespace_packages, setup

packages = find_namespace_packages(include=['mmsfdaca*', 'configs*'], exclude=['*.__pycache__'])
setup(
    packages=[f'mmsfdaca.{name}' if name.startswith('configs') else name for name in packages],
    package_dir={'mmsfdaca': 'mmsfdaca', 'mmsfdaca.configs': 'configs'},
    package_data={'': ['*.html', '*.md', '*.csv']},
)
