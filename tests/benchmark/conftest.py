import pytest
from toys import tiny_scenario, write_config


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """The name of a tiny scenario in the working directory, where results go too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    config = tiny_scenario(tmp_path)
    config['train_dataloader']['dataset']['images'] = 'labels.json'
    config['train_cfg'].update(max_epochs=2, epoch_length=1)
    config['log_level'] = 'ERROR'
    return write_config(config, 'toy.py')
