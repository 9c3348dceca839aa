// UD: the GRH, Q_Keys and multicast.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void expect_grh(const Device& device, Bytes grh, ibv_gid destination) {
  ibv_gid source = device.gid;
  if (device.ipv4()) {
    expect_eq(grh[20], 0x45, "the IPv4 header's first byte");
    expect_bytes(grh.subspan(32, 4), Bytes(source.raw).last(4));
    expect_bytes(grh.subspan(36, 4), Bytes(destination.raw).last(4));
  } else {
    expect_eq(grh[0] >> 4, 6, "the IP version");
    expect_bytes(grh.subspan(8, 16), source.raw);
    expect_bytes(grh.subspan(24, 16), destination.raw);
  }
}

void grh_is_enough_to_reply() {
  const Device device;
  Link link(device, {.type = IBV_QPT_UD});
  const Region there(device.pd, grh_size);
  const Region back(device.pd, grh_size);
  post_receive(link.receiver.qp, there.whole());
  post_receive(link.sender.qp, back.whole());
  link.run(request(IBV_WR_SEND, {}));
  ibv_wc wc = expect_completion(link.receiver.receives);
  expect((wc.wc_flags & IBV_WC_GRH) != 0, "IBV_WC_GRH is not set");
  expect_eq(wc.src_qp, link.sender.qp->qp_num, "src_qp");
  expect_grh(device, there.bytes, device.gid);

  auto* grh = reinterpret_cast<ibv_grh*>(there.bytes.data());
  const Ah ah(ibv_create_ah_from_wc(device.pd, &wc, grh, 1), "ibv_create_ah_from_wc");
  const ibv_sge nothing{};
  ibv_send_wr reply = request(IBV_WR_SEND, nothing);
  reply.wr.ud = {ah, wc.src_qp, test_qkey};
  post(link.receiver.qp, reply);
  expect_completion(link.receiver.sends);
  expect_eq(expect_completion(link.sender.receives).src_qp, link.receiver.qp->qp_num, "src_qp");
}

void wrong_qkey_is_dropped() {
  const Device device;
  Link link(device, {.type = IBV_QPT_UD});
  const Region region(device.pd, 100);
  post_receive(link.receiver.qp, region.whole());
  const ibv_sge nothing{};
  ibv_send_wr wr = request(IBV_WR_SEND, nothing);
  wr.wr.ud = {link.ah, link.receiver.qp->qp_num, test_qkey + 1};
  post(link.sender.qp, wr);
  expect_completion(link.sender.sends);
  expect_no_completion(link.receiver.receives);
  link.run(wr);
  expect_completion(link.receiver.receives);
}

class Membership {
 public:
  Membership(ibv_qp* qp, const ibv_gid& group) : qp_(qp), group_(group) {
    must(ibv_attach_mcast(qp, &group, 0), "ibv_attach_mcast");
  }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() {
    if (const int error = ibv_detach_mcast(qp_, &group_, 0)) fail_later("ibv_detach_mcast", error);
  }

 private:
  ibv_qp* qp_;
  ibv_gid group_;
};

// A group whose scope is the local network.
ibv_gid test_group(const Device& device) {
  if (device.ipv4()) return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 255, 7, 7}};
  return {{0xff, 0x12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 7}};
}

void multicast_reaches_each_member(size_t count) {
  const Device device;
  Link link(device, {.type = IBV_QPT_UD});
  const ibv_gid group = test_group(device);
  ibv_ah_attr path = device.path();
  path.grh.dgid = group;
  path.grh.hop_limit = 1;
  const Ah ah(ibv_create_ah(device.pd, &path), "ibv_create_ah");
  Region source(device.pd, 200);
  source.fill();

  struct Member {
    Member(const Device& device, const ibv_gid& group)
        : buffer(device.pd, grh_size + 200), end(device, {.type = IBV_QPT_UD}) {
      end.connect(0);
      membership = std::make_unique<Membership>(end.qp, group);
      for (int i = 0; i < 3; ++i) post_receive(end.qp, buffer.whole());
    }
    Region buffer;
    End end;
    std::unique_ptr<Membership> membership;
  };
  std::vector<std::unique_ptr<Member>> members(count);
  for (auto& member : members) member = std::make_unique<Member>(device, group);

  const ibv_sge sge = source.whole();
  ibv_send_wr wr = request(IBV_WR_SEND, sge);
  wr.wr.ud = {ah, 0xffffff, test_qkey};
  for (int round = 0; round < 2; ++round) {
    post(link.sender.qp, wr);
    expect_completion(link.sender.sends);
    for (const auto& member : members) {
      if (!member->membership) continue;
      expect_eq(expect_completion(member->end.receives).src_qp, link.sender.qp->qp_num, "src_qp");
      expect_grh(device, member->buffer.bytes, group);
      expect_bytes(member->buffer.part(grh_size, 200), source.bytes);
    }
    members.front()->membership.reset();
  }
  expect_no_completion(members.front()->end.receives);
  expect_no_completion(members.back()->end.receives);
}

void only_members_can_detach() {
  const Device device;
  const Link link(device, {.type = IBV_QPT_UD});
  const ibv_gid group = test_group(device);
  const Membership member(link.receiver.qp, group);
  expect_errno(ibv_detach_mcast(link.sender.qp, &group, 0), EINVAL, "detaching a stranger");
  expect_errno(ibv_destroy_qp(link.receiver.qp), EBUSY, "destroying an attached QP");
}

}  // namespace

Cases datagram_cases() {
  return {
      {"ud_grh", grh_is_enough_to_reply},
      {"ud_wrong_qkey", wrong_qkey_is_dropped},
      {"ud_multicast_delivery", [] { multicast_reaches_each_member(3); },
       "rxe does not loop multicast back to its own QPs"},
      {"ud_multicast_membership", only_members_can_detach},
      {"limits_multicast_members",
       [] { multicast_reaches_each_member(Device().limits.max_mcast_qp_attach); },
       "rxe does not loop multicast back to its own QPs"},
  };
}

}  // namespace check
