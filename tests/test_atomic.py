import os

import pytest

from gsom.atomic import replacing, require_writable

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path, failure):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(failure), replacing(path) as scratch:
        scratch.write_text("half")
        assert path.read_text() == "old"
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_a_link_is_followed_and_the_mode_kept(tmp_path):
    (path := tmp_path / "out").write_text("old")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_unwritable_place_is_found_early_and_named(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        require_writable(tmp_path / "absent" / "out")
    assert caught.value.filename == str(tmp_path / "absent" / "out")
    with pytest.raises(IsADirectoryError):
        require_writable(tmp_path)
    require_writable(tmp_path / "out")
    assert not list(tmp_path.iterdir())
