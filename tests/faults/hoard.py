"""Makes one kind of object until it is refused. After a line of input it frees one and retries."""
import ctypes
import errno
import resource
import sys
import time


def function(library, name, *arguments):
    made = getattr(ctypes.CDLL(library, use_errno=True), name)
    made.restype = ctypes.c_void_p
    return lambda *more: made(*map(ctypes.c_void_p, (*arguments, *more)))


def verb(name, *arguments):
    return function("libibverbs.so.1", name, *arguments)


def kind(name):
    if name == "cm-channel":
        return [function("librdmacm.so.1", f"rdma_{step}_event_channel")
                for step in ("create", "destroy")]
    device = ctypes.c_void_p.from_address(verb("ibv_get_device_list")(None)).value
    if name == "context":
        return verb("ibv_open_device", device), verb("ibv_close_device")
    context = verb("ibv_open_device")(device)
    return verb("ibv_create_comp_channel", context), verb("ibv_destroy_comp_channel")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    make, free = kind(sys.argv[1])
    held = []
    while len(held) < 5000 and (made := make()):
        held.append(made)
    print("refused after", len(held), errno.errorcode.get(ctypes.get_errno()), flush=True)
    sys.stdin.readline()
    free(held.pop())
    deadline = time.monotonic() + 20  # The daemon learns of a closed channel a moment later.
    while not make():
        assert time.monotonic() < deadline
    print("resumed", flush=True)


if __name__ == "__main__":
    main()
