"""member_script.py verbs|cm SOURCE GROUP...: is in the multicast groups until its input ends."""
import ctypes
import ipaddress
import socket
import struct
import sys

RDMA_PS_UDP, IBV_QPT_UD = 0x111, 4


def make(function, *arguments):
    function.restype = ctypes.c_void_p
    made = function(*arguments)
    assert made, function.__name__
    return ctypes.c_void_p(made)


def attach(groups):
    library = ctypes.CDLL("libibverbs.so.1")
    device = ctypes.c_void_p.from_address(make(library.ibv_get_device_list, None).value)
    context = make(library.ibv_open_device, device)
    cq = make(library.ibv_create_cq, context, 1, None, None, 0).value
    attributes = struct.pack("4P8I", 0, cq, cq, 0, 1, 1, 1, 1, 0, IBV_QPT_UD, 0, 0)
    qp = make(library.ibv_create_qp, make(library.ibv_alloc_pd, context),
              ctypes.create_string_buffer(attributes))
    for group in groups:
        gid = ipaddress.ip_address(group if ":" in group else f"::ffff:{group}").packed
        assert library.ibv_attach_mcast(qp, gid, 0) == 0


def socket_address(text):
    packed = ipaddress.ip_address(text).packed
    if len(packed) == 4:
        return struct.pack("H2x4s120x", socket.AF_INET, packed)
    return struct.pack("H6x16s104x", socket.AF_INET6, packed)


def join(source, groups):
    """The id has no QP, so librdmacm attaches none."""
    library, cm_id = ctypes.CDLL("librdmacm.so.1"), ctypes.c_void_p()
    channel = make(library.rdma_create_event_channel)
    assert library.rdma_create_id(channel, ctypes.byref(cm_id), None, RDMA_PS_UDP) == 0
    assert library.rdma_bind_addr(cm_id, socket_address(source)) == 0
    for group in groups:
        assert library.rdma_join_multicast(cm_id, socket_address(group), None) == 0


if __name__ == "__main__":
    way, source, *groups = sys.argv[1:]
    if way == "verbs":
        attach(groups)
    else:
        join(source, groups)
    print("joined", flush=True)
    sys.stdin.read()
