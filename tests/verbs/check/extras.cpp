// Small verbs that hardware has: timestamps, parent domains, ECE, data in order, rate limits and
// completion vectors.
#include <chrono>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

uint64_t device_clock(const Device& device) {
  ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  must(ibv_query_rt_values_ex(device.context, &values), "ibv_query_rt_values_ex");
  return values.raw_clock.tv_sec * 1'000'000'000 + values.raw_clock.tv_nsec;
}

uint64_t wall_clock() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// The receive is polled long after it has completed, and after its CQ was resized.
void timestamp_is_of_the_completion() {
  const Device device;
  ibv_cq_init_attr_ex attr{.cqe = 4,
                           .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                       IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
  ibv_cq_ex* const stamped = ibv_create_cq_ex(device.context, &attr);
  const Cq cq(ibv_cq_ex_to_cq(stamped), "ibv_create_cq_ex");
  Link link(device, {.recv_cq = cq});
  post_receive(link.receiver.qp, ibv_sge{});
  const uint64_t before = device_clock(device), wall_before = wall_clock();
  link.run(request(IBV_WR_SEND, {}));
  const uint64_t after = device_clock(device), wall_after = wall_clock();
  must(ibv_resize_cq(cq, 100), "ibv_resize_cq");

  ibv_poll_cq_attr none{};
  must(ibv_start_poll(stamped, &none), "ibv_start_poll");
  const uint64_t stamp = ibv_wc_read_completion_ts(stamped);
  const uint64_t wall_stamp = ibv_wc_read_completion_wallclock_ns(stamped);
  ibv_end_poll(stamped);
  expect(before <= stamp && stamp <= after, "the timestamp lies outside the Send");
  expect(wall_before <= wall_stamp && wall_stamp <= wall_after,
         "the wall clock lies outside the Send");
}

void parent_domain_shares_its_protection() {
  const Device device;
  ibv_td_init_attr none{};
  ibv_td* const td = ibv_alloc_td(device.context, &none);
  must(error_of(td), "ibv_alloc_td");
  ibv_parent_domain_init_attr attr{.pd = device.pd, .td = td};
  Pd parent(ibv_alloc_parent_domain(device.context, &attr), "ibv_alloc_parent_domain");
  expect_errno(ibv_dealloc_td(td), EBUSY, "freeing a parent domain's thread domain");
  expect_errno(ibv_dealloc_pd(device.pd), EBUSY, "freeing a parent domain's PD");
  {
    Region source(parent, 5000);
    const Region target(parent, 5000);
    source.fill();
    Link(device).run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), target));
    target.expect_only(0, source.bytes);
    expect_errno(ibv_dealloc_pd(parent), EBUSY, "freeing a parent domain that has regions");
  }
  parent.reset();
  must(ibv_dealloc_td(td), "ibv_dealloc_td");
}

void ece_agrees_on_no_option() {
  const Device device;
  const End end(device, {});
  ibv_ece ece{.comp_mask = 1};  // It is only written.
  must(ibv_query_ece(end.qp, &ece), "ibv_query_ece");
  expect_eq(ece.vendor_id, device.limits.vendor_id, "the vendor");
  ece.options = ~0U;
  must(ibv_set_ece(end.qp, &ece), "ibv_set_ece");
  expect_eq(ece.options, 0, "the options that were accepted");
}

// Whenever a word is seen to have landed, so has the one before.
void data_lands_in_order() {
  constexpr size_t words = 40'000;
  const Device device;
  Link link(device);
#ifdef __x86_64__  // Elsewhere libibverbs does not ask.
  expect_eq(ibv_query_qp_data_in_order(link.receiver.qp, IBV_WR_RDMA_WRITE, 0), 1, "the promise");
#else
  return;
#endif
  Region source(device.pd, 8 * words + 3);
  const Region target(device.pd, source.bytes.size());
  source.fill();
  link.send(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), target));
  const auto* landed = reinterpret_cast<const volatile uint64_t*>(target.bytes.data());
  for (size_t word = 61; word < words; word += 61) {
    expect(wait_until([&] { return landed[word] == source.word(8 * word); }),
           "a word did not land");
    expect_eq(landed[word - 1], source.word(8 * (word - 1)), "the word before one that has landed");
  }
  expect_completion(link.sender.sends);
  target.expect_only(0, source.bytes);
}

// A slow machine only makes the Write longer, so that bound is safe.
void rate_limit_holds_a_qp_back() {
  constexpr uint32_t kilobits = 40'000;
  const Device device;
  Region source(device.pd, 1'000'000);
  Region target(device.pd, source.bytes.size());
  source.fill();
  Link link(device);
  const auto expect_held_back = [&] {
    const double start = now();
    link.run(aimed(request(IBV_WR_RDMA_WRITE, source.whole()), target));
    expect(now() - start >= 0.95 * 8e6 / (kilobits * 1e3), "the Write was faster than its limit");
    target.expect_only(0, source.bytes);
    target.clear();
  };
  const auto limit = [&](uint32_t rate) {
    ibv_qp_rate_limit_attr attr{.rate_limit = rate};
    return ibv_modify_qp_rate_limit(link.sender.qp, &attr);
  };
  must(limit(kilobits), "ibv_modify_qp_rate_limit");
  expect_held_back();
  expect_errno(limit(999), EINVAL, "a rate below the least");

  // At the least rate these would take over a minute.
  must(limit(1000), "ibv_modify_qp_rate_limit");
  for (uint64_t id = 0; id < 10; ++id)
    link.send(aimed(request(IBV_WR_RDMA_WRITE, source.whole(), id), target));
  must(limit(0), "lifting the limit");
  for (uint64_t id = 0; id < 10; ++id) expect_completion(link.sender.sends, id);

  ibv_qp_attr attr{.rate_limit = kilobits};
  must(ibv_modify_qp(link.sender.qp, &attr, IBV_QP_RATE_LIMIT), "IBV_QP_RATE_LIMIT");
  expect_held_back();
}

void last_vector_gives_events() {
  const Device device;
  const int vectors = device.context->num_comp_vectors;
  expect_at_least(vectors, 2, "num_comp_vectors");
  const CompChannel channel(ibv_create_comp_channel(device.context), "ibv_create_comp_channel");
  expect_errno(error_of(ibv_create_cq(device.context, 4, nullptr, channel, vectors)), EINVAL,
               "a vector past the last");
  const Cq cq(ibv_create_cq(device.context, 4, nullptr, channel, vectors - 1), "ibv_create_cq");
  must(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
  Link link(device, {.recv_cq = cq});
  link.expect_working();
  expect(readable(channel->fd, patience), "no event came");
}

}  // namespace

Cases extra_cases() {
  return beyond_rxe({{"extra_timestamps", timestamp_is_of_the_completion},
                     {"extra_parent_domain", parent_domain_shares_its_protection},
                     {"extra_ece", ece_agrees_on_no_option},
                     {"extra_bytes_in_order", data_lands_in_order},
                     {"extra_rate_limit", rate_limit_holds_a_qp_back},
                     {"extra_vectors", last_vector_gives_events}});
}

}  // namespace check
