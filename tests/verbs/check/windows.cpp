// Memory windows of both types: what they admit, and how they end.
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

// A window over the middle of a region that grants no remote access by itself.
struct Windowed {
  static constexpr size_t at = 1000, length = 5000;

  explicit Windowed(ibv_mw_type type, unsigned access = remote_access)
      : window(make_window(device, type)) {
    source.fill();
    bind_window(link.receiver, window, target, at, length, access);
  }
  void write(uint32_t rkey, size_t offset, ibv_wc_status status) {
    link.run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), target.address(offset), rkey),
             status);
  }
  void expect_open() {
    write(window->rkey, at, IBV_WC_SUCCESS);
    target.expect_only(at, source.bytes);
    target.clear();
  }
  void expect_refused(uint32_t rkey, size_t offset = at) {
    write(rkey, offset, IBV_WC_REM_ACCESS_ERR);
    target.expect_untouched();
  }
  void invalidate_locally() {
    ibv_send_wr wr{.opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED};
    wr.invalidate_rkey = window->rkey;
    post(link.receiver.qp, wr);
    expect_eq(expect_completion(link.receiver.sends).opcode, IBV_WC_LOCAL_INV, "the opcode");
  }

  Device device;
  Region source{device.pd, length};
  Region target{device.pd, 2 * at + length, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};
  Link link{device};
  Mw window;
};

void window_admits_only_its_range(ibv_mw_type type) {
  for (const size_t offset : {Windowed::at - 1, Windowed::at + 1}) {
    Windowed w(type);
    w.expect_open();
    w.expect_refused(w.window->rkey, offset);
  }
}

void window_admits_only_its_rights(ibv_mw_type type) {
  Windowed w(type, IBV_ACCESS_REMOTE_READ);
  w.link.run(aimed(request(IBV_WR_RDMA_READ, w.source.whole()), w.target.address(Windowed::at),
                   w.window->rkey));
  expect_bytes(w.source.bytes, w.target.part(Windowed::at, Windowed::length));
  w.source.fill();
  w.expect_refused(w.window->rkey);
}

void rebinding_revokes_the_old_key(ibv_mw_type type) {
  Windowed w(type);
  const uint32_t old_key = w.window->rkey;
  if (type == IBV_MW_TYPE_2) w.invalidate_locally();
  bind_window(w.link.receiver, w.window, w.target, Windowed::at, Windowed::length);
  w.expect_open();
  w.expect_refused(old_key);
}

void deallocating_revokes_the_key(ibv_mw_type type) {
  Windowed w(type);
  const uint32_t key = w.window->rkey;
  w.expect_open();
  w.window.reset();
  w.expect_refused(key);
}

void local_invalidate_closes_a_window() {
  Windowed w(IBV_MW_TYPE_2);
  w.expect_open();
  w.invalidate_locally();
  w.expect_refused(w.window->rkey);
}

ibv_wc invalidate_remotely(Windowed& w) {
  const ibv_sge nothing{};
  ibv_send_wr wr = request(IBV_WR_SEND_WITH_INV, nothing);
  wr.invalidate_rkey = w.window->rkey;
  post_receive(w.link.receiver.qp, nothing);
  w.link.run(wr);
  return expect_completion(w.link.receiver.receives);
}

void send_with_invalidate_closes_a_window() {
  Windowed w(IBV_MW_TYPE_2);
  w.expect_open();
  invalidate_remotely(w);
  w.expect_refused(w.window->rkey);
}

void send_with_invalidate_is_flagged() {
  Windowed w(IBV_MW_TYPE_2);
  expect_eq(invalidate_remotely(w).wc_flags & IBV_WC_WITH_INV, IBV_WC_WITH_INV, "IBV_WC_WITH_INV");
}

void only_type_1_serves_other_qps(ibv_mw_type type) {
  Windowed w(type);
  Link other(w.device);
  other.run(aimed(request(IBV_WR_RDMA_WRITE, w.source.whole()), w.target.address(Windowed::at),
                  w.window->rkey),
            type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

void binding_needs_the_regions_consent() {
  const Device device;
  Link link(device);
  const Region region(device.pd, page, IBV_ACCESS_LOCAL_WRITE);
  const Mw window = make_window(device, IBV_MW_TYPE_1);
  ibv_mw_bind bind{0, IBV_SEND_SIGNALED, {region.mr, region.address(), 8, IBV_ACCESS_REMOTE_READ}};
  must(ibv_bind_mw(link.sender.qp, window, &bind), "ibv_bind_mw");
  expect_completion(link.sender.sends, 0, IBV_WC_MW_BIND_ERR);
}

}  // namespace

Cases window_cases() {
  Cases cases{
      {"window_local_invalidate", local_invalidate_closes_a_window},
      {"window_remote_invalidate", send_with_invalidate_closes_a_window},
      {"window_invalidate_flag", send_with_invalidate_is_flagged,
       "rxe does not set IBV_WC_WITH_INV"},
      {"window_bind_error", binding_needs_the_regions_consent},
  };
  for (const auto type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const std::string prefix = "window_type" + std::to_string(type);
    cases.push_back({prefix + "_range", [=] { window_admits_only_its_range(type); },
                     "rxe admits Writes outside a window's bounds"});
    cases.push_back({prefix + "_rights", [=] { window_admits_only_its_rights(type); }});
    cases.push_back({prefix + "_rebind", [=] { rebinding_revokes_the_old_key(type); }});
    cases.push_back({prefix + "_dealloc", [=] { deallocating_revokes_the_key(type); }});
    cases.push_back({prefix + "_other_qp", [=] { only_type_1_serves_other_qps(type); }});
  }
  return cases;
}

}  // namespace check
