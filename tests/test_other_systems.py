"""What Windows and macOS do differently, so far as any system can imitate it."""

import errno
import io
import ntpath
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tokbale
from support import EOS, TOKENIZER, contents, pack, run, texts_of, write
from tokbale import Texts
from tokbale.sources import base, surprises
from tokbale.support.files import local_name


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("file:///C:/data/*.jsonl", "C:/data/*.jsonl"),
        ("file://C:/data/", "C:/data/"),
        ("file:///data", "/data"),
        (r"C:\data", r"C:\data"),
    ],
)
def test_a_file_url_may_name_a_drive(monkeypatch, given, meant):
    monkeypatch.setattr(os.path, "splitdrive", ntpath.splitdrive)
    assert local_name(given) == meant


def test_a_source_is_recorded_with_slashes(monkeypatch):
    name = r"data\lang=en\a.txt"
    write(name, "a")
    with monkeypatch.context() as windows:
        windows.setattr(os, "sep", "\\")
        source = base.local(name)
    assert (source.name, b"".join(source.chunks())) == ("data/lang=en/a.txt", b"a")


def test_sources_may_lie_on_several_drives(monkeypatch):
    paths = ["C:/data/a.txt", "C:/data/a.txt.md5", "D:/data/b.txt"]
    for path in paths:
        write(path, "text")
    # Here `C:` is a folder. This makes it the start of a whole path, as a drive is.
    monkeypatch.setattr(os.path, "abspath", os.path.normpath)
    with pytest.warns(tokbale.TokbaleWarning, match=r"a\.txt\.md5 \(a checksum file"):
        surprises.warn_of_shell_globs(paths)


@pytest.mark.parametrize("name", [".DS_Store", "._manifest.json", "Thumbs.db", "desktop.ini"])
def test_what_a_desktop_leaves_in_a_bale_is_not_in_the_way(name):
    pack(Texts(["old"]), "bale")
    left = write(f"bale/{name}", "the desktop's")
    assert texts_of(pack(Texts(["new"]), "bale", overwrite=True)["train"]) == ["new"]
    assert left.read_text() == "the desktop's"


@pytest.mark.parametrize("format", ["bin", "nanotron"])
@pytest.mark.filterwarnings("ignore:there is no val.bin")
def test_what_a_desktop_leaves_in_an_export_is_not_in_the_way(format):
    pack(Texts(["old"]), "old").export("out", format)
    folders = [Path("out"), *filter(Path.is_dir, Path("out").iterdir())]
    left = [write(folder / ".DS_Store", "the desktop's") for folder in folders]
    pack(Texts(["new"]), "new").export("out", format, overwrite=True)
    assert [file.read_text() for file in left] == ["the desktop's"] * len(folders)
    write("out/mine/.DS_Store", "the desktop's")
    with pytest.raises(tokbale.FolderError, match=r"\(mine\)"):
        tokbale.open("new").export("out", format, overwrite=True)


def test_a_folder_with_only_a_desktops_file_takes_a_trained_tokenizer():
    left = write("out/Thumbs.db", "the desktop's")
    tokbale.train_tokenizer(Texts(["ab ab"]), "out", vocab_size=261, quiet=True)
    assert Path("out/tokenizer.json").exists()
    assert left.read_text() == "the desktop's"


def test_a_shard_that_cannot_be_removed_goes_with_the_next_run(monkeypatch):
    source = write("a.txt", "old")
    pack(source, "bale")
    mapped, unlink = next(Path("bale").glob("*.bin")).name, Path.unlink

    def unlink_unless_mapped(path, **options):
        if path.name == mapped:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        unlink(path, **options)

    write(source, "newer")
    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", unlink_unless_mapped)
        with pytest.raises(tokbale.FileError, match="Close whatever has it open"):
            pack(source, "bale", overwrite=True)
    assert texts_of(tokbale.open("bale")["train"]) == ["newer"]
    pack(source, "bale", overwrite=True)
    pack(source, "afresh")
    assert contents("bale") == contents("afresh")


def test_a_pack_goes_on_when_its_notices_meet_a_closed_pipe(monkeypatch):
    class ClosedPipe(io.StringIO):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(sys, "stderr", ClosedPipe())
    assert texts_of(pack(Texts(["a"]), quiet=False)["train"]) == ["a"]


WITH_FEW_FILES = """
import sys, tokbale
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
options = {"tokenizer": sys.argv[1], "quiet": True}
packed = tokbale.pack("texts", "packed", **options)
imported = tokbale.import_tokens("tokens", "imported", **options)
merged = tokbale.merge([imported, imported], "merged", quiet=True)
merged.export("exported", "bin")
for bale in (packed, imported, tokbale.copy(merged, "copied", quiet=True)):
    print(len(list(bale["train"])))
"""


def test_the_256_open_files_of_macos_are_enough():
    Path("tokens").mkdir()
    for number in range(300):
        write(f"texts/{number}.txt", "text")
        np.save(f"tokens/{number}.npy", np.array([2, 4 + number % 200, EOS], np.uint16))
    done = run([sys.executable, "-c", WITH_FEW_FILES, TOKENIZER])
    assert done.stdout.split() == ["300", "300", "600"]
