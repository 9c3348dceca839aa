// The PSN's wrap from 0xffffff to 0.
#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

// Makes the next PSN lie this far before 0. Only the responder can choose where its PSNs start.
Task<> approach_wrap(Probe& p, uint32_t before) {
  const Psn goal(0U - before);
  const Settings& settings = p.settings;
  const bool resets_near =
      !settings.cm_port && settings.reset != Reset::none &&
      (settings.reset == Reset::any_psn || goal.since(settings.psn) <= settings.wrap_reach);
  if (goal.since(p.next_psn()) > settings.wrap_reach) {
    if (!resets_near) {
      throw Skip{
          fmt::format("the wrap is more than {} PSNs away. It needs a QP that starts at "
                      "0xfffff0, and a reset for each case",
                      settings.wrap_reach)};
    }
    co_await p.renew(goal);
  }
  while (p.next_psn() != goal) {
    for (int left = 15; left > 0 && p.supports(can::write) && p.next_psn() + 1 != goal; --left)
      p.transmit(p.plain());
    co_await p.fence();
  }
}

// Without a reset only this case meets the wrap, so it sends a duplicate across it too.
Task<> wrap_in_writes(Probe& p) {
  co_await approach_wrap(p, 2);
  Image image(p, 32);
  Message writes;
  for (size_t at = 0; at < 32; at += 8) writes.push_back(image.write(at, 8)[0]);
  for (const Request& write : writes) co_await p.exchange(write);
  p.transmit(writes[1]);
  co_await p.expect_ack(writes[1].psn, writes[3].psn);
  co_await image.verify();
}

Task<> wrap_in_message(Probe& p) {
  Image image(p, 2 * p.mtu + 4);
  co_await approach_wrap(p, 2);
  co_await p.deliver(image.write(0, 2 * p.mtu + 4));
  co_await image.verify();
}

Task<> wrap_in_read(Probe& p) {
  need_room(p, 2 * p.mtu + 4);
  co_await approach_wrap(p, 2);
  const Request read = p.read(0, 2 * p.mtu + 4);
  co_await p.exchange(read);
  co_await p.exchange(read);
}

Task<> wrap_in_gap(Probe& p) {
  co_await approach_wrap(p, 1);
  const Request lost = p.plain();
  const Request early = p.plain();
  p.transmit(early);
  co_await p.expect_nak(wire::syndrome::sequence_error, lost.psn);
  p.transmit(lost);
  co_await p.exchange(early);
}

Task<> wrap_before_duplicate_atomic(Probe& p) {
  co_await approach_wrap(p, 1);
  const Request add = p.fetch_add(0, 1);
  const Answer first = co_await p.exchange(add);
  const Answer again = co_await p.exchange(add);
  expect_value(p, again, first.operand);
  co_await expect_word(p, first.operand + 1);
}

// Nearly half the PSNs away. One of these two lies across the wrap, wherever the QP is.
constexpr uint32_t nearly_half = (1U << 23) - 16;

Task<> psn_far_behind(Probe& p) {
  Image image(p, 8);
  co_await p.deliver(image.write(0, 8));
  const Psn expected = p.next_psn();
  Request stale = p.write(0, image.unlike(0, 8))[0];
  p.take_back(expected);
  stale.psn = Psn(expected.value() - nearly_half);
  p.transmit(stale);
  co_await p.expect_ack(stale.psn, expected.previous());
  co_await image.verify();
}

Task<> psn_far_ahead(Probe& p) {
  const Request due = p.plain();
  Request early = due;
  early.psn = due.psn + nearly_half;
  p.transmit(early);
  co_await p.expect_nak(wire::syndrome::sequence_error, due.psn);
  co_await p.exchange(due);
}

}  // namespace

void add_wrap_cases(Cases& cases) {
  constexpr Rule rule = Rule::psn_wraps;
  cases.add("wrap.writes", rule, can::write, 0, wrap_in_writes);
  cases.add("wrap.in_write", rule, can::write, 0, wrap_in_message);
  cases.add("wrap.in_read", rule, can::read, 0, wrap_in_read);
  cases.add("wrap.in_gap", rule, can::write, 0, wrap_in_gap);
  cases.add("wrap.duplicate_atomic", rule, can::fetch_add, 0, wrap_before_duplicate_atomic);
  cases.add("wrap.far_behind", rule, can::write, 0, psn_far_behind);
  cases.add("wrap.far_ahead", rule, can::write, 0, psn_far_ahead);
}

}  // namespace uroce::conform
