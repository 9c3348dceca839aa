"""Each of Yama's scopes, on Debian's kernel, for a user with no capability."""
import contextlib
import re

import pytest

from harness import require_tool
from interop.guest import Guest

pytestmark = pytest.mark.interop

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-C", "/"]
# As UCX does, it lets any process in, before or after it opens the device. Then a child, which Yama
# would otherwise refuse, reads its memory.
ADMITS_ALL = """
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
  if (*words[1] == 'b') prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (!ibv_open_device(*ibv_get_device_list(0))) return 2;
  if (*words[1] == 'a') prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  struct iovec word = {&count, sizeof count};
  if (fork() == 0) _exit(process_vm_readv(getppid(), &word, 1, &word, 1, 0) < 0);
  wait(&count);
  return WEXITSTATUS(count);
}
"""
TRANSFER = r"""
pid=$(uroce status --json | sed -n 's/^  "pid": \([0-9]*\).*/\1/p')
grep wchar /proc/$pid/io; verbs-check rc_bytes_mebibyte; grep wchar /proc/$pid/io
"""


@pytest.fixture(scope="module")
def guest(module_network, tmp_path_factory):
    host, folder = module_network.host(), tmp_path_factory.mktemp("guest")
    (folder / "bin").mkdir()
    host.run(require_tool("cc"), "-o", folder / "bin/admits-all", "-xc", "-", "-libverbs",
             input=ADMITS_ALL)
    with contextlib.closing(Guest(host, folder, programs=["verbs-check"])) as made:
        yield made


def check_scope(guest, scope):
    guest.shell(f"echo {scope} >/proc/sys/kernel/yama/ptrace_scope").finish()
    check = guest.doctor(status=0, prefix=NOBODY)["ptrace"]
    assert f"ptrace_scope is {scope}" in check["message"]
    said = guest.start(*NOBODY, "uroce", "run", "--", "sh", "-ec", TRANSFER).finish()
    before, after = map(int, re.findall(r"wchar: (\d+)", said))
    assert "ok rc_bytes_mebibyte" in said
    # The kernel counts what goes through a `mem` file, and not what process_vm_writev moves.
    return check["status"], "through the file" if after - before >= 1 << 20 else "direct"


def test_doctor_warns_just_when_memory_goes_the_slower_way_and_a_programs_tracer_stays(guest):
    """In one test, as the last scope cannot be left."""
    assert check_scope(guest, 1) == ("ok", "direct")
    for when, status in (("never", 1), ("before", 0), ("after", 0)):
        guest.start(*NOBODY, "uroce", "run", "--", "admits-all", when).finish(status)
    assert check_scope(guest, 2) == ("warning", "through the file")
    assert check_scope(guest, 3) == ("warning", "through the file")
