"""target_script.py PEER PEER_QPN: an RC QP and a region on rxe0. It sends back the first Send."""
import json
import sys

import pyverbs.enums as e
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

RIGHTS = e.IBV_ACCESS_REMOTE_WRITE | e.IBV_ACCESS_REMOTE_READ | e.IBV_ACCESS_REMOTE_ATOMIC


def completion(cq):
    while not (polled := cq.poll()[1]):
        pass
    assert polled[0].status == e.IBV_WC_SUCCESS
    return polled[0]


def main(peer, peer_qpn):
    context = Context(name="rxe0")
    pd, cq = PD(context), CQ(context, 4)
    region, inbox = (MR(pd, 1 << 17, RIGHTS | e.IBV_ACCESS_LOCAL_WRITE) for _ in range(2))
    qp = QP(pd, QPInitAttr(qp_type=e.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap()))
    digits = "".join(f"{int(byte):02x}" for byte in peer.split("."))
    gid = GID(f"0000:0000:0000:0000:0000:ffff:{digits[:4]}:{digits[4:]}")
    attributes = QPAttr(path_mtu=e.IBV_MTU_1024)
    attributes.ah_attr = AHAttr(is_global=1, gr=GlobalRoute(dgid=gid, sgid_index=1))
    attributes.qp_access_flags, attributes.dest_qp_num = RIGHTS, int(peer_qpn)
    attributes.rq_psn, attributes.sq_psn = 0xFFFFF0, 300
    attributes.max_dest_rd_atomic, attributes.timeout, attributes.retry_cnt = 4, 18, 7
    qp.to_rts(attributes)
    qp.post_recv(RecvWR(num_sge=1, sg=[SGE(inbox.buf, 1 << 17, inbox.lkey)]))
    print(json.dumps({"qpn": qp.qp_num, "addr": region.buf, "rkey": region.rkey}), "ready",
          flush=True)
    length = completion(cq).byte_len
    qp.post_send(SendWR(num_sge=1, sg=[SGE(inbox.buf, length, inbox.lkey)]))
    completion(cq)
    print("region starts with", region.read(16, 0).hex())


if __name__ == "__main__":
    main(*sys.argv[1:])
