import errno
import os

import pytest

from orchestrator.agent import files


def test_only_the_first_record_is_saved_and_no_draft_stays(tmp_path):
    path = str(tmp_path / "claim")
    assert [files.save_once(path, {"number": number}) for number in (1, 2)] == [True, False]
    assert files.load(path) == {"number": 1}
    assert os.listdir(tmp_path) == ["claim"]


def test_a_link_that_nfs_made_and_reported_as_failed_counts(tmp_path, mocker):
    link = os.link

    def reply_lost(source, path):
        link(source, path)
        raise OSError(errno.EEXIST, "File exists")

    mocker.patch("os.link", reply_lost)
    assert files.save_once(str(tmp_path / "claim"), {})


def test_a_link_that_failed_for_another_reason_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        files.link_once(str(tmp_path / "absent"), str(tmp_path / "claim"))


def test_links_lead_neither_collection_nor_removal_out_of_a_folder(tmp_path):
    for name in ("outside/key", "results/closed/log"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "results/folder").symlink_to(tmp_path / "outside")
    (tmp_path / "results/closed/file").symlink_to(tmp_path / "outside/key")
    assert files.walk(str(tmp_path / "results")) == ["closed/log"]
    (tmp_path / "results/closed").chmod(0o500)
    files.remove(str(tmp_path / "results"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["key", "outside"]


def test_a_pipe_left_by_a_build_is_not_collected(tmp_path):
    os.mkfifo(tmp_path / "jobserver")  # reading it would block for ever
    assert files.walk(str(tmp_path)) == []


def test_only_old_leftovers_of_ours_are_swept(tmp_path):
    for name in ("plan-1", "plan-2", "plan-1-mine"):
        (tmp_path / name).mkdir()
    for name in ("plan-1", "plan-1-mine"):
        os.utime(tmp_path / name, (0, 0))
    files.remove_stale(str(tmp_path), r"plan-\d", 3600)
    assert sorted(os.listdir(tmp_path)) == ["plan-1-mine", "plan-2"]


def test_settling_can_be_repeated_after_a_lost_reply(tmp_path):
    (tmp_path / "draft").write_text("whole")
    for _ in range(2):
        files.settle(str(tmp_path / "draft"), str(tmp_path / "final"))
    assert (tmp_path / "final").read_text() == "whole"


def test_a_folder_that_is_yet_to_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert files.writable(str(tmp_path / "a/b"))
    assert not files.writable(str(tmp_path / "file/b"))
    assert files.free_space(str(tmp_path / "a/b")) > 0
