"""Pages that go while they are registered. verbs-check judges the bytes, and these the words."""
import re

from harness import built, programs, unavailable

RELEASED_BY = {
    "release_munmap": "munmap", "release_syscall": "munmap", "release_mmap": "mmap and MAP_FIXED",
    "release_mremap_": "mremap", "release_dontneed": "madvise", "release_remove": "madvise",
    "release_remap_file_pages": "remap_file_pages", "release_shmat": "shmat and SHM_REMAP",
    "release_shmdt": "shmdt", "release_sbrk": "brk", "release_free": "free",
    "release_realloc_": "realloc", "release_dlclose": "dlclose",
    "release_thread_exit": "the end of the thread whose stack it was",
    "glibc_main_heap": "free", "glibc_thread_heap": "free", "glibc_later_heap": "free",
    "glibc_earlier_heap": "free", "glibc_malloc_trim": "malloc_trim", "habit_exec": "exec"}


def test_why_names_the_call_that_released_the_page(daemon):
    for case, call in RELEASED_BY.items():
        programs.run(daemon, built("verbs-check"), case)
        told = {re.search(r"released it with (.*?)\.", entry["message"])[1]
                for entry in daemon.why("memory_released", clear=True)}
        assert told == {call}, case


def test_a_program_that_exits_with_its_regions_is_not_taken_for_an_exec(daemon):
    programs.run(daemon, built("verbs-check"), "habit_close_all", "habit_last_thread")
    assert daemon.why("memory_released") == []


def test_every_way_is_seen_under_jemalloc(daemon, host):
    if "libjemalloc.so.2" not in host.run("ldconfig", "-p").stdout:
        unavailable("libjemalloc2 is not installed")
    # So that it gives freed pages back at once, and not some seconds later.
    options = {"MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}
    for order in ("libjemalloc.so.2 $LD_PRELOAD", "$LD_PRELOAD libjemalloc.so.2"):
        output = programs.run(daemon, "sh", "-c", f'LD_PRELOAD="{order}" exec "$@"', "sh",
                              built("verbs-check"), "release_", "race_", "pinned_", "habit_exec",
                              "habit_exec_held",
                              env=options, timeout=300)
        assert "ok race_free" in output and "skip" not in output
        assert "did not see" not in str(daemon.why(clear=True))
