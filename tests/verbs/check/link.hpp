// The fixtures of verbs-check: an open device, and two QPs connected through it.
#pragma once

#include "tests/verbs/objects.hpp"

namespace check {

inline int gid_index = 1;

constexpr uint32_t test_qkey = 0x11223344;
constexpr size_t grh_size = 40;

struct Device {
  Device();
  size_t mtu() const { return size_t{128} << port.active_mtu; }
  bool ipv4() const { return gid.global.subnet_prefix == 0 && gid.raw[10] == 0xff; }
  ibv_ah_attr path() const;
  // Expects the next asynchronous event to be of this type, and about this QP, CQ or SRQ.
  void expect_event(ibv_event_type type, const void* object) const;
  void expect_no_event() const;

  Context context = open_first_device();
  Pd pd{ibv_alloc_pd(context), "ibv_alloc_pd"};
  ibv_device_attr limits{};
  ibv_port_attr port{};
  ibv_gid gid{};
};

struct Setup {
  ibv_qp_type type = IBV_QPT_RC;
  uint32_t depth = 64;
  uint32_t sges = 1;
  uint32_t inline_size = 0;
  bool signal_all = false;
  uint64_t send_ops = 0;  // nonzero for a QP that takes ibv_wr_*
  uint8_t timeout = 17;
  uint8_t retries = 7;
  uint8_t rnr_retries = 7;
  uint8_t rnr_timer = 12;
  uint8_t rd_atomic = 16;
  unsigned access = remote_access;
  // In a Link, these are for the receiver alone.
  ibv_srq* srq = nullptr;
  ibv_cq* recv_cq = nullptr;
};

struct Transition {
  int apply(ibv_qp* qp) { return ibv_modify_qp(qp, &attr, mask); }

  ibv_qp_attr attr;
  int mask;
};

// A QP in RESET, with its CQs.
struct End {
  End(const Device& owner, const Setup& wanted);
  Transition to_init() const;
  Transition to_rtr(uint32_t peer) const;
  Transition to_rts() const;
  void connect(uint32_t peer);

  const Device& device;
  Setup setup;
  Cq sends;
  Cq receives;
  Qp qp;
};

struct Link {
  explicit Link(const Device& device, const Setup& setup = {});
  void connect();
  // Posts on the sender; on UD, to the receiver's address.
  void send(ibv_send_wr wr);
  // Posts, and expects the completion.
  ibv_wc run(const ibv_send_wr& wr, ibv_wc_status status = IBV_WC_SUCCESS);
  // Expects a Send to arrive intact.
  void expect_working();

  Ah ah;
  End sender;
  End receiver;
};

Srq make_srq(const Device& device, uint32_t depth, uint32_t sges = 1);
void post_shared(ibv_srq* srq, std::span<ibv_sge> sges, uint64_t id);
Mw make_window(const Device& device, ibv_mw_type type);
// Binds a window of either type through `end`, and leaves the new key in its `rkey`.
void bind_window(End& end, ibv_mw* window, const Region& region, size_t offset, size_t length,
                 unsigned access = remote_access);

// The error number of a verb that returns an object, or 0.
inline int error_of(const void* object) { return object == nullptr ? errno : 0; }

inline Cases beyond_rxe(Cases cases) {
  for (Case& test : cases) test.not_on_rxe = "it lacks these verbs";
  return cases;
}

Cases bytes_cases();
Cases posting_cases();
Cases window_cases();
Cases cq_cases();
Cases srq_cases();
Cases state_cases();
Cases datagram_cases();
Cases error_cases();
Cases refusal_cases();
Cases process_cases();
Cases limit_cases();
Cases release_cases();
Cases pinning_cases();
Cases habit_cases();
Cases paging_cases();
Cases xrc_cases();
Cases region_cases();
Cases extra_cases();
// Each of these needs something special, and runs only when it is named.
Cases flush_cases();
Cases slow_page_cases();
Cases fresh_cases();

// The program that a case of habit_cases() becomes.
constexpr const char* after_exec_flag = "--after-exec";
int run_after_exec();

}  // namespace check
