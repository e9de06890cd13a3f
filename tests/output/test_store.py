from pathlib import Path

import pytest

from diverse_asg.output.store import is_cut_short


def test_every_start_of_a_line_of_ours_is_known_as_one(run, paint):
    paint('odd/é "\\1.png', 0)
    run("odd", "jsonl", "out")
    line = Path("out").read_bytes().rstrip()
    for length in range(1, len(line)):
        assert is_cut_short(line[:length]), line[:length]


@pytest.mark.parametrize(("share", "left"), [(0.003, 4), (0.3, 3), (0.9, 1)])
def test_a_half_written_line_is_written_again_and_a_copy_kept(run, machine, share, left):
    run("photos", "jsonl", "out")
    whole = Path("out").read_bytes()
    Path("out").write_bytes(cut := whole[: int(share * len(whole))])
    assert run("photos", "jsonl", "out").status == 0
    assert (Path("out").read_bytes(), len(machine.seen)) == (whole, left)
    assert Path("out.replaced").read_bytes() == cut.splitlines()[-1] + b"\n"


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text + "remember the cat",
        lambda text: text + '{"note": "mine"}',
        lambda text: text + '{"version": 1, "image": "mine.png", "captions": [{"text": "typed',
        lambda text: text.rstrip() + "mine",
        lambda text: text.rstrip().replace("shade 120", 'a "deep" shade'),
    ],
)
def test_a_last_line_of_the_users_stays(run, edit):
    run("photos/sub", "jsonl", "out")
    Path("out").write_text(edited := edit(Path("out").read_text()))
    outcome = run("photos", "jsonl", "out")
    assert (outcome.status, "is not one of our results" in outcome.err, Path("out").read_text()) == (1, True, edited)


def test_half_a_line_stays_if_nothing_is_left_to_write(run):
    run("photos", "jsonl", "out")
    Path("out").write_text(edited := Path("out").read_text() + '{"version": 1, "image": "mi')
    assert (run("photos", "jsonl", "out").status, Path("out").read_text()) == (1, edited)


def test_edited_captions_stay_as_an_editor_saved_them(run, machine):
    run("photos/sub", "jsonl", "out")
    Path("out").write_bytes(edited := ("\ufeff\r\n" + Path("out").read_text().replace("red", "rosé").strip()).encode())
    assert (run("photos", "jsonl", "out").status, len(machine.seen)) == (0, 3)
    assert Path("out").read_bytes().startswith(edited + b'\n{"version"')
