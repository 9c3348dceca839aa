"""An emulated arm64 machine, which runs shell scripts. QEMU's user mode has no process_vm_readv."""
import base64
import lzma
import re
import shlex
import subprocess

from harness import ROOT, require_tool, unavailable, wait_until

BUILD = ROOT / "build/arm64"
SYSROOT = ROOT / "build/arm64-sysroot"
KERNELS = ROOT / "build/arm64-kernels"
FILES = ROOT / "build/arm64-root"
MODULES = ("netfs", "9pnet", "9pnet_virtio", "9p", "veth")  # Each needs only earlier ones.
PATIENCE = 3600  # Seconds, for an emulated CPU on a busy machine.

INIT = f"""#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/shm {shlex.quote(str(ROOT))}
chmod 1777 /dev/shm /tmp
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose tree {shlex.quote(str(ROOT))}
printf 'root:x:0:0::/:/bin/sh\\nnobody:x:65534:65534::/tmp:/bin/sh\\n' >/etc/passwd
ip link set lo up
exec </dev/hvc0 >/dev/hvc0 2>&1
stty raw -echo
echo guest ready
set +e
while read -r user script; do
    su "$user" -c "$(echo "$script" | base64 -d)" </dev/null
    echo "end of script: $?"
done
"""


def only(folder, pattern):
    """The file that tests/systems/prepare-arm64.sh has left there."""
    found = sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime)
    if not found:
        unavailable(f"no {folder / pattern}: run tests/systems/prepare-arm64.sh")
    return found[-1]


def pack(folder, initramfs):
    """Appends the folder's files, but for its manuals."""
    with initramfs.open("ab") as out:
        subprocess.run("find . -path ./usr/share -prune -o -print | cpio --quiet -o -H newc -R 0:0",
                       shell=True, cwd=folder, stdout=out, check=True)


class Guest:
    """It boots Debian's kernel of this flavour, and sees the source tree under the same path."""

    def __init__(self, host, folder, flavour):
        require_tool("qemu-system-aarch64")
        require_tool("cpio")
        kernel = only(KERNELS, f"boot/vmlinuz-*-{flavour}")
        modules = KERNELS / "usr/lib/modules" / kernel.name.removeprefix("vmlinuz-")
        only(FILES, "usr/bin/rping")
        own = folder / "own"
        own.mkdir(mode=0o755)
        for name in MODULES:
            packed = only(modules, f"**/{name}.ko.xz")
            (own / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
        (own / "init").write_text(INIT)
        (own / "init").chmod(0o755)
        for part in (FILES, own):
            pack(part, folder / "initramfs")

        self._console = folder / "console"
        self._qemu = host.spawn(
            "qemu-system-aarch64", "-nodefaults", "-no-user-config", "-display", "none",
            "-no-reboot", "-machine", "virt", "-accel", "tcg", "-cpu", "neoverse-n1", "-m", "3G",
            "-kernel", kernel, "-initrd", folder / "initramfs",
            "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests",
            "-serial", f"file:{self._console}", "-chardev", "stdio,id=shell",
            "-device", "virtio-serial-pci", "-device", "virtconsole,chardev=shell",
            "-virtfs", "local,security_model=none,multidevs=remap,readonly=on,mount_tag=tree,path="
            + str(ROOT).replace(",", ",,"), stdin=subprocess.PIPE)
        self._wait_for("guest ready\n", 0)

    def _wait_for(self, pattern, start):
        def story():
            return f"{self._qemu.output[start:]}\nThe console:\n{self._console.read_text()}"

        wait_until(lambda: re.search(pattern, self._qemu.output[start:])
                   or self._qemu.poll() is not None,
                   lambda: f"the guest, which said:\n{story()}", PATIENCE)
        assert self._qemu.poll() is None, story()
        return re.search(pattern, self._qemu.output[start:])

    def run(self, script, user="root"):
        """Returns the output of a script, in which every command must succeed."""
        start = len(self._qemu.output)
        whole = f"set -e; cd /tmp; PATH=$(echo /tmp/uroce-*-linux-*/bin):/usr/bin:/bin\n{script}"
        self._qemu.stdin.write(b"%s %s\n" % (user.encode(), base64.b64encode(whole.encode())))
        self._qemu.stdin.flush()
        end = self._wait_for(r"end of script: (\d+)\n", start)
        output = end.string[:end.start()]
        assert end[1] == "0", output
        return output
