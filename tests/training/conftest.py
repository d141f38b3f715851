import pytest

import frcnn_cli
from frcnn_cli.training.run_folder import RunFolder


class Planned(Exception):
    pass


@pytest.fixture
def planned(monkeypatch):
    """Runs `train` up to where torch would start, and gives the run's configuration."""

    def stop(run, *_):
        raise Planned(run.path)

    def plan(*arguments, through=frcnn_cli.train, **options):
        with monkeypatch.context() as patch, pytest.raises(Planned) as stopped:
            patch.setattr("frcnn_cli.workflows.train._train", stop)
            through(*arguments, **options)
        return RunFolder(stopped.value.args[0]).read_config()

    return plan
