import os

import pytest

from hetbench import write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_whole(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with write_whole(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "target").read_text() == "new"


@pytest.mark.parametrize(
    ("umask", "old", "new"),
    [(0o022, None, 0o644), (0o002, None, 0o664), (0o077, 0o664, 0o664), (0, 0o400, 0o400)],
)
def test_a_draft_is_private_and_the_file_gets_its_usual_mode(tmp_path, request, umask, old, new):
    previous = os.umask(umask)
    request.addfinalizer(lambda: os.umask(previous))
    path = tmp_path / "out"
    if old:
        path.touch()
        path.chmod(old)
    with write_whole(path):
        (draft,) = set(tmp_path.iterdir()) - {path}
        assert draft.stat().st_mode & 0o777 == new & 0o600
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [new]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file any group")
@pytest.mark.parametrize("may_set_group", [True, False])
def test_a_replaced_file_is_not_opened_to_another_group(tmp_path, monkeypatch, may_set_group):
    (path := tmp_path / "out").touch(0o640)
    os.chown(path, -1, 4242)
    if not may_set_group:
        monkeypatch.setattr(os, "chown", lambda *_: None)
    with write_whole(path):
        pass
    expected = (4242, 0o640) if may_set_group else (os.getegid(), 0o600)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == expected
