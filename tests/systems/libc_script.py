"""Calls the functions of glibc 2.34 that have several versions, as a new program calls them."""
import ctypes
import os
import shutil
import subprocess
import tempfile
import threading
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_void_p, cast

GLOB_ALTDIRFUNC = 1 << 9
STAT_SIZE_WORD = 6
libc = ctypes.CDLL(None)


class Glob(ctypes.Structure):
    _fields_ = [("count", c_size_t), ("paths", POINTER(c_char_p)), ("offset", c_size_t),
                ("flags", c_int), ("folder_calls", c_void_p * 3), ("lstat", c_void_p),
                ("stat", c_void_p)]


def check_realpath():
    libc.realpath.restype = libc.canonicalize_file_name.restype = c_char_p
    whole = os.getcwdb() + b"/file"
    assert libc.realpath(b"link", None) == whole  # The oldest refuses to allocate.
    assert libc.realpath(b"link", ctypes.create_string_buffer(4096)) == whole
    assert libc.canonicalize_file_name(b"link") == whole
    assert libc.realpath(b"dangling", None) is None


def check_glob():
    for glob in (libc.glob, libc.glob64):
        found = Glob()
        assert glob(b"[fl]*", 0, None, byref(found)) == 0
        assert found.paths[:found.count] == [b"file", b"link"]
        # The oldest calls the caller's stat() in place of its lstat().
        found = Glob(lstat=cast(libc.lstat, c_void_p), stat=cast(libc.stat, c_void_p))
        assert glob(b"dangling", GLOB_ALTDIRFUNC, None, byref(found)) == 0


def check_streams_and_stat():
    libc.fopen.restype = c_void_p
    stream = c_void_p(libc.fopen(b"link", b"r"))
    assert libc.fgetc(stream) == ord("t") and libc.fclose(stream) == 0
    # Programs that were built before glibc 2.33 call the second.
    libc.dlvsym.restype = c_void_p
    xstat = getattr(libc, "__xstat", None) or CFUNCTYPE(c_int, c_int, c_char_p, c_void_p)(
        libc.dlvsym(None, b"__xstat", b"GLIBC_2.2.5"))
    for stat in (libc.stat, lambda *arguments: xstat(1, *arguments)):
        words = (c_size_t * 18)()
        assert stat(b"link", words) == 0 and words[STAT_SIZE_WORD] == len("text")


def check_processes_and_threads():
    child = os.posix_spawnp("sh", ["sh", "-c", "exit 7"], os.environ)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    # Python's threads take turns through condition variables.
    copy = threading.Thread(target=shutil.copytree, args=(".", "copy"), kwargs={"symlinks": True})
    copy.start()
    copy.join()
    assert subprocess.check_output(["cat", "copy/link"]) == b"text"


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    with open("file", "w") as file:
        file.write("text")
    os.symlink("file", "link")
    os.symlink("absent", "dangling")
    check_realpath()
    check_glob()
    check_streams_and_stat()
    check_processes_and_threads()
print("all as expected")
