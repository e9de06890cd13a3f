import pytest

from diverse_asg.io import console


@pytest.mark.parametrize(("seconds", "shown"), [(25, "25.0 s a photo"), (1, "1.0 photos/s"), (0.25, "4.0 photos/s")])
def test_slow_progress_is_told_in_seconds(monkeypatch, capsys, seconds, shown):
    times = iter([0, 40 * seconds])
    monkeypatch.setattr(console.time, "monotonic", lambda: next(times))
    with console.progress("captioning", 100, "photos") as advance:
        advance(40)
    assert capsys.readouterr().err.startswith(f"captioning: {shown}, 40 of 100")


@pytest.mark.parametrize(("count", "end"), [(0, ""), (10, "8, 9"), (12, "8, 9 and 2 more")])
def test_a_long_list_is_cut(count, end):
    assert console.listed(range(count)).removeprefix("0, 1, 2, 3, 4, 5, 6, 7, ") == end
