// XRC: one sender that reaches the SRQs of several contexts and processes, through one QP.
#include <fcntl.h>

#include <array>
#include <atomic>
#include <optional>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"
#include "tests/verbs/newer.hpp"

namespace check {
namespace {

int close_domain(ibv_xrcd* xrcd) { return ibv_close_xrcd(xrcd); }
using Xrcd = Owned<ibv_xrcd, close_domain>;

struct DomainFile {
  DomainFile() = default;
  DomainFile(const DomainFile&) = delete;
  ~DomainFile() { close(fd); }

  int fd = memfd_create("domain", MFD_CLOEXEC);
};

ibv_xrcd* open_domain(const Device& device, int fd, int flags = O_CREAT) {
  ibv_xrcd_init_attr attr{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
  return ibv_open_xrcd(device.context, &attr);
}

// A context in a domain, with one SRQ and some memory.
struct Member {
  explicit Member(int file, int access = all_access)
      : xrcd(open_domain(device, file), "ibv_open_xrcd"), memory(device.pd, 50'000, access) {
    ibv_srq_init_attr_ex attr{.attr = {.max_wr = 8, .max_sge = 1},
                              .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                           IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                              .srq_type = IBV_SRQT_XRC,
                              .pd = device.pd,
                              .xrcd = xrcd,
                              .cq = cq};
    srq = Srq(ibv_create_srq_ex(device.context, &attr), "ibv_create_srq_ex");
    must(ibv_get_srq_num(srq, &number), "ibv_get_srq_num");
  }

  Qp make_target() const {
    ibv_qp_init_attr_ex attr{
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd};
    return {ibv_create_qp_ex(device.context, &attr), "ibv_create_qp_ex"};
  }
  ibv_qp* open_target(uint32_t qpn) const {
    ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, qpn,
                          xrcd, nullptr, IBV_QPT_XRC_RECV};
    return ibv_open_qp(device.context, &attr);
  }
  void post_receive(uint64_t id) const {
    ibv_sge sge = memory.whole();
    post_shared(srq, {&sge, 1}, id);
  }

  Device device;
  Xrcd xrcd;
  Cq cq = make_cq(device.context, 8);
  Region memory;
  Srq srq;
  uint32_t number = 0;
};

// An XRC_SEND QP in a context of its own, connected to `target`.
struct Sender {
  explicit Sender(ibv_qp* target, uint64_t send_ops = 0)
      : end(device, {.type = IBV_QPT_XRC_SEND, .send_ops = send_ops}) {
    source.fill();
    end.connect(target->qp_num);
    must(end.to_init().apply(target), "moving to INIT");
    must(end.to_rtr(end.qp->qp_num).apply(target), "moving to RTR");
  }

  void post_to(uint32_t srq, ibv_send_wr wr) const {
    wr.qp_type.xrc.remote_srqn = srq;
    post(end.qp, wr);
  }
  void run(uint32_t srq, const ibv_send_wr& wr, ibv_wc_status status = IBV_WC_SUCCESS) const {
    post_to(srq, wr);
    expect_completion(end.sends, wr.wr_id, status);
  }
  void expect_send_reaches(Member& member) const {
    member.memory.clear();
    member.post_receive(5);
    run(member.number, request(IBV_WR_SEND, source.whole()));
    expect_eq(expect_completion(member.cq, 5).byte_len, source.bytes.size(), "byte_len");
    member.memory.expect_only(0, source.bytes);
  }

  Device device;
  Region source{device.pd, 20'001};
  End end;
};

// The requests are under way together, so the QP goes back and forth between the two contexts.
void xrc_reaches_two_contexts(int access) {
  const DomainFile file;
  Member first(file.fd, access), second(file.fd, access);
  const Qp target = first.make_target();
  const Sender sender(target);
  const Region& source = sender.source;
  const size_t length = source.bytes.size();
  const Region fetched(sender.device.pd, 2 * length + 16);
  uint64_t id = 0;
  for (Member* member : {&first, &second}) {
    member->memory.set_word(49'000, id + 100);
    member->post_receive(id);
    const size_t nth = member == &first ? 0 : 1;
    sender.post_to(member->number, request(IBV_WR_SEND_WITH_IMM, source.whole(), id++));
    sender.post_to(member->number,
                   aimed(request(IBV_WR_RDMA_WRITE, source.whole(), id++), member->memory, 25'000));
    sender.post_to(member->number,
                   aimed(request(IBV_WR_RDMA_READ, fetched.sge(16 + nth * length, length), id++),
                         member->memory, 25'000));
    const ibv_sge result = fetched.sge(8 * nth, 8);
    ibv_send_wr add =
        aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, result, id++), member->memory, 49'000);
    add.wr.atomic.compare_add = 1;
    sender.post_to(member->number, add);
  }
  for (uint64_t done = 0; done < id; ++done) expect_completion(sender.end.sends, done);
  for (const size_t nth : {0, 1}) {
    const Member& member = nth == 0 ? first : second;
    expect_eq(expect_completion(member.cq, 4 * nth).qp_num, target->qp_num, "the receive's QP");
    expect_bytes(member.memory.part(0, length), source.bytes);
    expect_bytes(member.memory.part(25'000, length), source.bytes);
    expect_bytes(fetched.part(16 + nth * length, length), source.bytes);
    expect_eq(fetched.word(8 * nth), 100 + 4 * nth, "what the add fetched");
    expect_eq(member.memory.word(49'000), 101 + 4 * nth, "the sum");
  }
}

void xrc_takes_built_requests() {
  Member member(-1);
  const Qp target = member.make_target();
  const Sender sender(target, IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_ATOMIC_WRITE);
  const uint64_t word = 0x1122334455667788;
  member.post_receive(1);
  post_built(sender.end.qp, 2, [&](ibv_qp_ex* qp) {
    ibv_wr_send(qp);
    ibv_wr_set_xrc_srqn(qp, member.number);
    ibv_wr_set_sge(qp, sender.source.mr->lkey, sender.source.address(), 20'001);
    ibv_wr_atomic_write(qp, member.memory.mr->rkey, member.memory.address(40'000), &word);
    ibv_wr_set_xrc_srqn(qp, member.number);
  });
  expect_completion(sender.end.sends, 2);
  expect_completion(sender.end.sends, 2);
  expect_completion(member.cq, 1);
  expect_bytes(member.memory.part(0, 20'001), sender.source.bytes);
  expect_eq(member.memory.word(40'000), word, "the Atomic Write's word");
}

void xrc_reaches_another_process() {
  const DomainFile file;
  const Pages shared(page, Pages::file);
  const std::atomic_ref number(*reinterpret_cast<uint32_t*>(shared.bytes.data()));
  Child child([&] {
    const Member member(file.fd);
    Region expected(member.device.pd, 20'001);
    expected.fill();
    member.post_receive(1);
    number = member.number;
    expect_completion(member.cq, 1);
    member.memory.expect_only(0, expected.bytes);
  });
  Member own(file.fd);
  const Qp target = own.make_target();
  const Sender sender(target);
  expect(wait_until([&] { return number != 0; }), "the child made no SRQ");
  sender.run(number, request(IBV_WR_SEND, sender.source.whole()));
  child.expect_success();
  sender.expect_send_reaches(own);
}

void xrc_target_lasts_while_it_is_held() {
  const DomainFile file;
  Member keeper(file.fd);
  std::optional<Member> maker(file.fd);
  Qp made = maker->make_target();
  const uint32_t qpn = made->qp_num;
  const Sender sender(made);
  sender.expect_send_reaches(*maker);
  Qp opened(keeper.open_target(qpn), "ibv_open_qp");
  made.reset();
  maker.reset();
  expect_state(opened, IBV_QPS_RTR);
  sender.expect_send_reaches(keeper);
  opened.reset();
  expect_errno(error_of(keeper.open_target(qpn)), EINVAL, "opening a QP that has gone");
}

void xrc_keeps_domains_and_keys_apart() {
  const DomainFile file;
  const Member member(file.fd), neighbour(file.fd), stranger(-1);
  stranger.post_receive(1);
  within("another domain's SRQ", [&] {
    const Qp target = member.make_target();
    const Qp opened(neighbour.open_target(target->qp_num), "ibv_open_qp");
    expect_errno(error_of(stranger.open_target(target->qp_num)), EINVAL, "opening from outside");
    const Sender sender(target);
    sender.run(stranger.number, request(IBV_WR_SEND, sender.source.whole()),
               IBV_WC_REM_INV_REQ_ERR);
    member.device.expect_event(IBV_EVENT_COMM_EST, target);
    member.device.expect_event(IBV_EVENT_QP_REQ_ERR, target);
    neighbour.device.expect_event(IBV_EVENT_COMM_EST, opened);
    neighbour.device.expect_event(IBV_EVENT_QP_REQ_ERR, opened);
    stranger.memory.expect_untouched();
  });
  within("a key of another SRQ's context", [&] {
    const Qp target = member.make_target();
    const Sender sender(target);
    sender.run(neighbour.number,
               aimed(request(IBV_WR_RDMA_WRITE, sender.source.whole()), member.memory),
               IBV_WC_REM_ACCESS_ERR);
    member.memory.expect_untouched();
  });
  within("an SRQ that has gone", [&] {
    Member leaver(file.fd);
    const Qp target = member.make_target();
    const Sender sender(target);
    sender.expect_send_reaches(leaver);
    leaver.srq.reset();
    sender.run(leaver.number, request(IBV_WR_SEND, sender.source.whole()), IBV_WC_REM_INV_REQ_ERR);
  });
}

void xrc_verbs_refuse() {
  const DomainFile file;
  const Device device;
  expect_errno(error_of(open_domain(device, file.fd, 0)), EAGAIN, "opening without O_CREAT");
  expect_errno(error_of(open_domain(device, 9999)), EBADF, "opening a closed descriptor");
  const Member member(file.fd);
  expect_errno(error_of(open_domain(device, file.fd, O_CREAT | O_EXCL)), EINVAL, "O_EXCL");
  const Xrcd again(open_domain(device, file.fd, 0), "opening what exists");
  expect_errno(ibv_close_xrcd(member.xrcd), EBUSY, "closing a domain that has an SRQ");
  expect_errno(ibv_destroy_cq(member.cq), EBUSY, "destroying an SRQ's CQ");
  ibv_qp_init_attr plain{
      .send_cq = member.cq, .recv_cq = member.cq, .srq = member.srq, .qp_type = IBV_QPT_RC};
  expect_errno(error_of(ibv_create_qp(member.device.pd, &plain)), EINVAL, "an RC QP on an XRC SRQ");
  const Qp target = member.make_target();
  const Sender sender(target);
  expect_errno(try_post(target, request(IBV_WR_SEND, {})), EINVAL, "a Send on an XRC_RECV QP");
  expect_errno(try_post(sender.end.qp, request(IBV_WR_BIND_MW, {})), EINVAL, "a posted bind");
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  for (ibv_qp* qp : std::initializer_list<ibv_qp*>{target, sender.end.qp})
    expect_errno(ibv_post_recv(qp, &receive, &bad), EINVAL, "a receive on an XRC QP");
}

// With several lcores, a context that opens a domain may have to move to another.
void other_qps_outlast_opening_a_domain() {
  const std::array<Device, 2> devices;
  for (const Device& device : devices) {
    Region source(device.pd, 1 << 20);
    const Region target(device.pd, source.bytes.size());
    source.fill();
    Link link(device, {.timeout = 14});
    for (uint64_t id = 0; id < 16; ++id)
      link.send(aimed(request(IBV_WR_RDMA_WRITE, source.whole(), id), target));
    const Xrcd xrcd(open_domain(device, -1), "ibv_open_xrcd");
    for (uint64_t id = 0; id < 16; ++id) expect_completion(link.sender.sends, id);
    target.expect_only(0, source.bytes);
    link.expect_working();
  }
}

}  // namespace

Cases xrc_cases() {
  return beyond_rxe(
      {{"xrc_bytes", [] { xrc_reaches_two_contexts(all_access); }},
       {"xrc_bytes_on_demand", [] { xrc_reaches_two_contexts(all_access | IBV_ACCESS_ON_DEMAND); }},
       {"xrc_bytes_built", xrc_takes_built_requests},
       {"xrc_another_process", xrc_reaches_another_process},
       {"xrc_shared_target", xrc_target_lasts_while_it_is_held},
       {"xrc_apart", xrc_keeps_domains_and_keys_apart},
       {"xrc_refused", xrc_verbs_refuse},
       {"xrc_beside_other_qps", other_qps_outlast_opening_a_domain}});
}

}  // namespace check
