"""A stand-in for a container with Docker's defaults, on this machine's own files.

    host.run(*default_container(read_only=True), UROCE, "run", "--", "ibv_devinfo")

The command is process 1. It has the host's network, and no AppArmor profile or cgroup.
"""
import argparse
import ctypes
import errno
import os
import signal
import socket
import struct
import subprocess
import sys

import seccomp

CAPABILITIES = """chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service
    net_raw sys_chroot mknod audit_write setfcap""".split()
# Docker's profile lists what it allows. For those capabilities, it leaves out these.
REFUSED = """_sysctl acct add_key afs_syscall bpf clock_settime create_module delete_module
    fanotify_init finit_module fsconfig fsmount fsopen fspick get_kernel_syms get_mempolicy getpmsg
    init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load
    kexec_load keyctl lookup_dcookie mbind migrate_pages mount mount_setattr move_mount move_pages
    nfsservctl open_by_handle_at open_tree perf_event_open pidfd_getfd pivot_root process_madvise
    putpmsg query_module quotactl quotactl_fd reboot request_key security set_mempolicy
    set_mempolicy_home_node setdomainname sethostname setns settimeofday swapoff swapon sysfs syslog
    tuxcall umount2 unshare uselib userfaultfd ustat vhangup vserver""".split()
LAST_ALLOWED = 449  # Later calls are allowed only by later profiles.
NAMESPACE_FLAGS = 0x7E020000
PERSONALITIES = (0, 0x8, 0x20000, 0x20008, 0xFFFFFFFF)
MOUNT_SETATTR, AT_RECURSIVE = 442, 0x8000

MOUNTS = """
mount -t proc proc /proc
mount -t sysfs -o ro sys /sys
for each in /proc/sys /proc/irq /proc/bus /proc/fs; do
    [ ! -e $each ] || mount --bind -o ro $each $each
done
for each in /proc/kcore /proc/keys /proc/timer_list; do
    [ ! -e $each ] || mount --bind /dev/null $each
done
mount -t tmpfs -o mode=755 dev /dev/shm
cd /dev/shm
for each in null zero full random urandom; do touch $each; mount --bind /dev/$each $each; done
ln -s /proc/self/fd fd
mkdir shm
mount -t tmpfs -o size=64m,noexec,nosuid,nodev shm shm
mount --no-mtab --rbind /dev/shm /dev
for each; do mount --bind "$each" "$each"; mount -o remount,bind,rw "$each"; done
"""


def default_container(user=0, read_only=False, volumes=()):
    """A prefix for a command. `volumes` are folders that stay writable."""
    return ["unshare", "--pid", "--mount", "--ipc", "--uts", "--fork", "--kill-child",
            sys.executable, "-I", __file__, f"--user={user}", *["--read-only"] * read_only,
            *(f"--volume={folder}" for folder in volumes), "--"]


def make_all_mounts_read_only():
    attributes = struct.pack("QQQQ", 1, 0, 0, 0)
    if ctypes.CDLL(None, use_errno=True).syscall(MOUNT_SETATTR, -1, b"/", AT_RECURSIVE, attributes,
                                                 ctypes.c_size_t(len(attributes))) != 0:
        raise OSError(ctypes.get_errno(), "mount_setattr")


def load_filter():
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.CTL_NNP, 0)
    conditions = {
        "clone": [seccomp.Arg(0, seccomp.MASKED_EQ, NAMESPACE_FLAGS, 0)],
        "personality": [seccomp.Arg(0, seccomp.EQ, value) for value in PERSONALITIES],
        "socket": [seccomp.Arg(0, seccomp.EQ, family) for family in range(64)
                   if family not in (socket.AF_ALG, socket.AF_VSOCK)]}
    for number in range(LAST_ALLOWED + 1):
        try:
            name = seccomp.resolve_syscall(seccomp.Arch.NATIVE, number).decode()
        except ValueError:
            continue
        if name == "clone3":
            rules.add_rule(seccomp.ERRNO(errno.ENOSYS), number)
        elif name in conditions:
            for condition in conditions[name]:
                rules.add_rule(seccomp.ALLOW, number, condition)
        elif name not in REFUSED:
            rules.add_rule(seccomp.ALLOW, number)
    rules.load()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--user", type=int)
    parser.add_argument("--read-only", action="store_true")
    parser.add_argument("--volume", action="append", default=[])
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if options.read_only:
        make_all_mounts_read_only()
    subprocess.run(["sh", "-ec", MOUNTS, "-", *options.volume], check=True)
    load_filter()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    identity = [f"--reuid={options.user}", f"--regid={options.user}", "--clear-groups"]
    os.chdir("/")
    os.execvpe("setpriv", ["setpriv", "--pdeathsig=keep", "--inh-caps=-all",
                           "--bounding-set=-all," + ",".join(f"+{name}" for name in CAPABILITIES),
                           *(identity if options.user else []), *options.command],
               {"PATH": os.environ["PATH"], "HOME": "/"})


if __name__ == "__main__":
    main()
