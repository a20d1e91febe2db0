import time

from clinical_bundles.io import progress


def test_a_log_file_hears_of_long_steps_only(monkeypatch, capsys):
    assert list(progress.progress(range(3), "Quick")) == [0, 1, 2] and capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "SECONDS_A_LINE", 0.01)
    for _ in progress.progress(range(3), "Long"):
        time.sleep(0.02)
    assert "Long" in capsys.readouterr().err
