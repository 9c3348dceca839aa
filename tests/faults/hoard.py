"""Makes one kind of object until it is refused, or has the given number.

After a line of input it frees the last one, and makes the first again.
"""
import ctypes
import errno
import resource
import struct
import sys
import time


def function(library, name, *arguments):
    made = getattr(ctypes.CDLL(library, use_errno=True), name)
    made.restype = ctypes.c_void_p
    return lambda *more: made(*(ctypes.c_void_p(word) if isinstance(word, int) else word
                                for word in (*arguments, *more)))


def verb(name, *arguments):
    return function("libibverbs.so.1", name, *arguments)


def first_device():
    return ctypes.c_void_p.from_address(verb("ibv_get_device_list")(0)).value


def open_device():
    return verb("ibv_open_device")(first_device())


def qps():
    context = open_device()
    create = verb("ibv_create_qp", verb("ibv_alloc_pd")(context))
    cq = verb("ibv_create_cq")(context, 1, 0, 0, 0)
    attributes = struct.pack("4P5I2i4x", 0, cq, cq, 0, 1, 1, 1, 1, 0, 4, 0)  # The type is UD.
    return lambda _: create(ctypes.create_string_buffer(attributes)), verb("ibv_destroy_qp")


def addresses():
    """Address handles for 10.1.0.1 and up, from GID 1."""
    create = verb("ibv_create_ah", verb("ibv_alloc_pd")(open_device()))

    def make(number):
        gid = bytes(10) + b"\xff\xff\x0a\x01" + (number + 1).to_bytes(2, "big")
        return create(struct.pack("16sIBB2xH5Bx", gid, 0, 1, 64, 0, 0, 0, 0, 1, 1))
    return make, verb("ibv_destroy_ah")


def cm_ids():
    channel = function("librdmacm.so.1", "rdma_create_event_channel")()
    library = ctypes.CDLL("librdmacm.so.1", use_errno=True)

    def make(_):
        made = ctypes.c_void_p()
        library.rdma_create_id(ctypes.c_void_p(channel), ctypes.byref(made), None, 0x106)  # TCP.
        return made.value
    return make, function("librdmacm.so.1", "rdma_destroy_id")


def kind(name):
    """How to make the object of a number, and how to free one."""
    if name == "cm-channel":
        return [function("librdmacm.so.1", f"rdma_{step}_event_channel")
                for step in ("create", "destroy")]
    if name == "context":
        return verb("ibv_open_device", first_device()), verb("ibv_close_device")
    if name == "channel":
        return verb("ibv_create_comp_channel", open_device()), verb("ibv_destroy_comp_channel")
    return {"qp": qps, "address": addresses, "cm-id": cm_ids}[name]()


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    make, free = kind(sys.argv[1])
    held = []
    while len(held) < int(sys.argv[2]) and (made := make(len(held))):
        held.append(made)
    print("stopped after", len(held), errno.errorcode.get(ctypes.get_errno()), flush=True)
    sys.stdin.readline()
    free(held.pop())
    deadline = time.monotonic() + 20  # The daemon learns of a closed channel a moment later.
    while not make(0):
        assert time.monotonic() < deadline
    print("resumed", flush=True)


if __name__ == "__main__":
    main()
