"""The shim as a guest in processes, and what `why` says when it cannot open the device."""
import re
import sys

import pytest

from harness import built, programs, require_tool, shared_library
from harness.users import User, public_copy, require_other_users

IN_PYTHON = """
import ctypes, os, resource
libc, verbs = ctypes.CDLL(None), ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])
{}
print("opened" if verbs.ibv_open_device(device) else "refused")
"""
# It leaves a message for dlerror() while it calls functions that the shim hooks.
WITHOUT_THE_DEVICE = """
import ctypes, mmap, os
libc = ctypes.CDLL(None)
libc.dlerror.restype = ctypes.c_char_p
dlopen, dlerror, getppid = libc.dlopen, libc.dlerror, libc.syscall
dlopen(b"no such library", 1)
os.write(1, b"start")
area = mmap.mmap(-1, 1 << 20)
area.madvise(mmap.MADV_DONTNEED)
area.resize(1 << 19)
area.close()
block = bytearray(40 << 20)
block.extend(block)
del block
os.close(os.dup2(1, 600))
os.closerange(3, 1000)
os.write(1, b"end")
print(dlerror(), os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")))
"""
WAITS_FOR_A_THREAD = """
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/xattr.h>
static void *result;
static void *work(void *none) {
  getxattr("/", "user.none", none, 0);
  return (void *)(prctl(PR_SET_NAME, "worker") + 1L);
}
__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  pthread_join(thread, &result);
}
int done(void) { return result != 0; }
"""
WRAPS_MUNMAP = """
#include <dlfcn.h>
#include <unistd.h>
int munmap(void *at, size_t bytes) {
  write(1, "wrapped\\n", 8);
  return ((int (*)(void *, size_t))dlsym(RTLD_NEXT, "munmap"))(at, bytes);
}
"""


def library(folder, source):
    return shared_library(folder / "library.so", source, "-D_GNU_SOURCE")


def traced(daemon, tmp_path, script, *before):
    """The script's output, and its system calls."""
    log = tmp_path / "calls"
    output = programs.run(daemon, require_tool("strace"), "-o", log, *before,
                          sys.executable, "-c", script)
    return output, log.read_text()


def test_a_process_that_never_opens_the_device_makes_the_same_system_calls(daemon, tmp_path):
    def behaviour(*before):
        output, calls = traced(daemon, tmp_path, WITHOUT_THE_DEVICE, *before)
        between = calls[calls.index('"start"'):calls.index('"end"')]
        return output, re.findall(r"^\w+", between, re.M)

    output, calls = behaviour()
    assert "no such library" in output and {"munmap", "mremap", "madvise", "dup2"} <= set(calls)
    assert (output, calls) == behaviour("-E", "LD_PRELOAD")


def test_a_librarys_constructor_may_wait_for_a_thread_that_calls_a_hook(daemon, tmp_path):
    script = f"import ctypes; print(ctypes.CDLL('{library(tmp_path, WAITS_FOR_A_THREAD)}').done())"
    assert programs.run(daemon, sys.executable, "-c", script) == "1\n"


def test_a_preloaded_wrapper_hides_no_unmap(daemon, tmp_path):
    output = programs.run(daemon, built("verbs-check"), "release_munmap",
                          env={"LD_PRELOAD": str(library(tmp_path, WRAPS_MUNMAP))})
    assert "wrapped" in output
    assert "released it with munmap" in daemon.wait_for_reason("memory_released")["message"]


@pytest.mark.parametrize("own", ["", "libc.prctl(0x59616d61, ctypes.c_long(1))"])
def test_the_daemon_is_named_as_tracer_unless_the_program_has_one(daemon, tmp_path, own):
    output, calls = traced(daemon, tmp_path, IN_PYTHON.format(own))
    assert "opened" in output
    assert re.findall(r"PR_SET_PTRACER, (\d+)", calls) == ["1" if own else str(daemon.pid)]


@pytest.mark.parametrize("limit, cause", [
    ("resource.setrlimit(resource.RLIMIT_NOFILE, (6, 6))", "too few descriptors"),
    ("used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
     "resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 20),) * 2)",
     "too little address space")],
    ids=["descriptors", "address space"])
def test_why_names_the_limit_that_kept_the_device_shut(daemon, limit, cause):
    assert "refused" in programs.run(daemon, sys.executable, "-c", IN_PYTHON.format(limit))
    assert cause in daemon.wait_for_reason("open_refused")["message"]


@pytest.fixture
def shared(network, host):
    """Root's daemon, which admits nobody, and the folder of its programs."""
    require_other_users()
    folder = public_copy(network, "verbs-check")
    return network.daemon(host, config="daemon.group = 65534", uroce=folder / "uroce"), folder


def test_a_program_may_become_an_admitted_user_before_it_opens_the_device(shared):
    daemon, folder = shared
    programs.run(daemon, folder / "verbs-check", "user_", uroce=folder / "uroce")
    assert "CAP_NET_RAW" in daemon.wait_for_reason("verb_invalid")["message"]


def test_a_member_in_a_pid_namespace_of_its_own_is_served(shared):
    daemon, folder = shared
    member = User(folder).options
    programs.run(daemon, folder / "verbs-check", "context_pair", "pinned_", uroce=member["uroce"],
                 prefix=["unshare", "-pf", "--mount-proc", "--kill-child", *member["prefix"]])


def test_memory_that_is_out_of_reach_fails_the_open_and_not_a_transfer(shared):
    daemon, folder = shared
    member = User(folder).options["prefix"]
    output = programs.run(daemon, "unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc; "$@"',
                          "sh", *member, "ibv_devinfo", uroce=folder / "uroce", status=None)
    assert "Failed to open device" in output
    assert "out of reach" in daemon.wait_for_reason("open_refused")["message"]


def test_a_privileged_program_may_use_a_controlled_qkey(daemon):
    script = """if True:
        from pyverbs.device import Context
        from pyverbs.pd import PD
        from pyverbs.cq import CQ
        from pyverbs.qp import QP, QPInitAttr, QPAttr
        context = Context(name="rxe0")
        cq, attributes = CQ(context, 1), QPAttr()
        attributes.qkey = 0x80010000
        print(QP(PD(context), QPInitAttr(qp_type=4, scq=cq, rcq=cq), attributes).qp_state)"""
    assert programs.run(daemon, sys.executable, "-c", script).split() == ["3"]


def test_advice_for_the_same_pages_takes_no_more_memory(daemon):
    script = """if True:
        import re
        from pathlib import Path
        from pyverbs import device, enums, mr, pd, wr
        domain = pd.PD(device.Context(name="rxe0"))
        region = mr.MR(domain, 4096, enums.IBV_ACCESS_ON_DEMAND | enums.IBV_ACCESS_LOCAL_WRITE)
        for times in (100, 20000):
            for _ in range(times):
                domain.advise_mr(enums._IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                                 enums._IBV_ADVISE_MR_FLAG_FLUSH,
                                 [wr.SGE(region.buf, 4096, region.lkey)])
            # The shim maps its own memory. pyverbs leaks on the heap.
            maps = Path("/proc/self/smaps").read_text()
            print(sum(map(int, re.findall(r"(?s) 00:00 0 \\n.*?Anonymous: +(\\d+)", maps))))"""
    before, after = map(int, programs.run(daemon, sys.executable, "-c", script).split())
    assert 0 < before and after - before < 300  # KiB. A record for each call would take over 1,000.
