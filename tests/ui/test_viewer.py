"""The viewer's files and server. `test_browser.py` drives its page."""

import http.client
import os
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest

import vocalrs
from support import browsing
from support.songs import write_songs
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.ui.viewer.table import CallTable


@pytest.fixture
def root_directory(tmp_path):
    write_songs(tmp_path / "root", [0])
    write_songs(tmp_path / "other", [1])
    return RootDirectory(tmp_path / "root")


def test_call_table_saves_and_undoes_edits(root_directory):
    table = CallTable(root_directory, "labels.csv", {})
    original = table.calls
    table.relabel(1, "=new")
    table.delete(0)
    assert table.add(vocalrs.Call(original[0].file, 0.01, 0.05, "early")) == 0
    assert table.is_changed
    saved = vocalrs.load_calls(table.save(table.suggest_output_name()))
    assert [call.label for call in saved] == ["early", "=new", *(x.label for x in original[2:])]
    assert not table.is_changed
    assert [table.undo() for _ in range(3)] == [0, 0, 1]
    assert table.calls == original


def test_call_table_save_overwrites_only_a_file_that_it_wrote(root_directory):
    first, second = (CallTable(root_directory, "labels.csv", {}) for _ in range(2))
    original = (root_directory.root / "labels.csv").read_bytes()
    (root_directory.root / "link.csv").symlink_to(root_directory.root / "labels.csv")
    first.delete(0)
    assert first.save("new.csv") == first.save("new.csv")
    for name in ("labels.csv", "link.csv", "song0.wav", "new.csv", ""):
        with pytest.raises(vocalrs.FileError, match="never replaced"):
            second.save(name)
    assert (root_directory.root / "labels.csv").read_bytes() == original


def test_call_table_rejects_paths_outside_the_root(root_directory):
    outside_directory = root_directory.root.parent / "other"
    (root_directory.root / "link").symlink_to(outside_directory)
    vocalrs.save_calls(vocalrs.load_calls(outside_directory), root_directory.root / "external.csv")
    table = CallTable(root_directory, "labels.csv", {})
    for name in (
        "../other/song1.wav",
        outside_directory,
        "link/labels.csv",
        "external.csv",
        "a\0.wav",
    ):
        with pytest.raises(vocalrs.FileError, match="outside"):
            CallTable(root_directory, name, {})
    for name in ("../out.csv", str(outside_directory / "out.csv"), "link/out.csv"):
        with pytest.raises(vocalrs.FileError, match="outside"):
            table.save(name)
    assert root_directory.list_entries(root_directory.root, [".wav"]) == (
        [],
        [root_directory.root / "song0.wav"],
    )
    with pytest.raises(vocalrs.FileError, match="outside"):
        CallTable(root_directory, ".", {})
    for name in ("link", "external.csv"):
        (root_directory.root / name).unlink()
    assert CallTable(root_directory, ".", {}).recordings == [root_directory.root / "song0.wav"]


def test_call_table_skips_an_unrelated_table_in_a_directory(root_directory):
    (root_directory.root / "labels.csv").unlink()
    (root_directory.root / "sites.csv").write_text("site,height\noak,3\n")
    with pytest.warns(vocalrs.VocalrsWarning, match="skipped"):
        table = CallTable(root_directory, ".", {})
    assert (table.calls, table.recordings) == ([], [root_directory.root / "song0.wav"])


@pytest.mark.slow
def test_view_server_requires_its_prefix_host_and_origin(root_directory):
    with browsing.run_server(root_directory.root) as address:
        url = urlsplit(address)

        def get_status(path=url.path, **headers):
            connection = http.client.HTTPConnection(url.netloc, timeout=30)
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response.status

        assert get_status() == get_status(Origin=f"http://{url.netloc}") == 200
        assert get_status("/") == get_status("/static/js/bokeh.min.js") == 403
        assert get_status(Host=f"other.invalid:{url.port}") == 403
        for origin in ("http://other.invalid", "http://127.0.0.1:1", "null"):
            assert get_status(Origin=origin) == get_status(url.path + "ws", Origin=origin) == 403
        (server,) = (x for x in psutil.Process().children() if "view" in x.cmdline())
        listening = [x.laddr for x in server.net_connections() if x.status == psutil.CONN_LISTEN]
        assert listening == [("127.0.0.1", url.port)]


@pytest.mark.slow
def test_review_server_requires_its_prefix_and_origin(root_directory):
    with browsing.run_server(root_directory.root / "labels.csv", page="review") as address:
        url = urlsplit(address)

        def get_status(path=f"{url.path}/groups", **headers):
            connection = http.client.HTTPConnection(url.netloc, timeout=30)
            connection.request("POST", path, "{}", headers)
            with connection.getresponse() as response:
                return response.status

        assert (get_status(), get_status("/review/groups"), get_status(Origin="null")) == (
            200,
            403,
            403,
        )


def test_view_rejects_a_missing_input(cli, root_directory):
    assert "does not exist" in cli("view", "nothing.wav", status=1).output


def test_view_rejects_an_input_outside_the_root(cli, root_directory):
    assert "outside" in cli("view", "other/song1.wav", "--root", "root", status=1).output


@pytest.mark.slow
def test_view_rejects_a_port_that_is_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        assert "port" in cli("view", "--port", occupied_socket.getsockname()[1], status=2).output


@pytest.mark.slow
def test_view_server_sets_media_types_and_destroys_unused_sessions(
    root_directory, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(
        "import mimetypes, pathlib, bokeh.server.session as session\n"
        "mimetypes.add_type('text/plain', '.js')\n"
        "destroy = session.ServerSession.destroy\n"
        f"freed = pathlib.Path({str(freed := tmp_path / 'freed')!r})\n"
        "session.ServerSession.destroy = lambda self: (destroy(self), freed.touch())\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with browsing.run_server(root_directory.root) as address:
        url = urlsplit(address)
        for path, media_subtype in (("", "html"), ("static/js/bokeh.min.js", "javascript")):
            connection = http.client.HTTPConnection(url.netloc, timeout=30)
            connection.request("GET", url.path + path)
            with connection.getresponse() as response:
                assert media_subtype in response.getheader("Content-Type")
        assert any(time.sleep(0.2) or freed.exists() for _ in range(300))
