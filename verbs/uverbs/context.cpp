#include "verbs/uverbs/context.hpp"

namespace uroce::verbs {
namespace {

// Clears `word`, and calls `visit` with the number of each bit that was set.
template <class Visit>
void take_bits(std::atomic<uint64_t>& word, Visit visit) {
  for (uint64_t bits = word.exchange(0); bits != 0; bits &= bits - 1) {
    visit(static_cast<size_t>(std::countr_zero(bits)));
  }
}

}  // namespace

Context::Context(Host& daemon, const Owner& client, unsigned home,
                 std::unique_ptr<mr::Memory> reached)
    : host(daemon), owner(client), lcore(home), memory(std::move(reached)) {}

bool Context::poll(transport::Engine& engine) {
  for (; lost_events.load(std::memory_order_relaxed) != 0; --lost_events)
    engine.report({.refusal = {Reason::events_lost}, .owner = owner});
  ContextPage& page = arena.page();
  bool rung = false;
  for (size_t group = 0; group * 64 * 64 < endpoints.size(); ++group) {
    if (page.rung_words[group].load(std::memory_order_relaxed) == 0) continue;
    take_bits(page.rung_words[group], [&](size_t word_bit) {
      const size_t word = group * 64 + word_bit;
      take_bits(page.rung[word], [&](size_t bit) {
        const size_t handle = word * 64 + bit;
        if (handle >= endpoints.size() || endpoints[handle] == nullptr) return;
        latest_ticket = std::max(latest_ticket, engine.doorbell(*endpoints[handle]));
        rung = true;
      });
    });
  }
  return rung;
}

void Context::enter(uint32_t handle, Qp& qp, transport::Engine& engine) {
  endpoints.resize(std::max<size_t>(endpoints.size(), handle + 1));
  endpoints[handle] = qp.endpoint.get();
  qp.target ? qp.target->hold(qp, engine) : engine.add(*qp.endpoint);
}

void Context::leave(uint32_t handle, Qp& qp, transport::Engine& engine) {
  if (handle < endpoints.size()) endpoints[handle] = nullptr;
  for (const Ip& group : qp.groups) engine.detach(group, *qp.endpoint);
  if (!qp.target) engine.remove(*qp.endpoint);
  qp.frees_number = !qp.target || qp.target->let_go(qp, engine);
}

// It has no XRC_RECV QP yet.
void Context::hand_over(transport::Engine& engine) {
  qps.each([&](Qp& qp) {
    for (const Ip& group : qp.groups) engine.detach(group, *qp.endpoint);
    engine.hand_over(*qp.endpoint);
  });
  latest_ticket = 0;
}

void Context::take_over(transport::Engine& engine) {
  qps.each([&](Qp& qp) {
    engine.take_over(*qp.endpoint);
    for (const Ip& group : qp.groups) engine.attach(group, *qp.endpoint);
  });
}

void Context::withdraw(transport::Engine& engine) {
  windows.each([&](auto& window) { keys.remove(window.value); });
  srqs.each([](const Srq& srq) { srq.leave_xrc_domain(); });
  qps.each_by_handle([&](uint32_t handle, Qp& qp) { leave(handle, qp, engine); });
  errands.fail_all(engine);
}

void Context::release_qpns() {
  qps.each([&](const Qp& qp) { release_qpn(qp); });
}

void Context::release_qpn(const Qp& qp) {
  if (qp.frees_number) host.release_qpn(qp.endpoint->qp.qpn, qp.endpoint->qp.owner);
}

void Context::fail_qps(transport::Engine& engine) {
  has_failed = true;
  for (transport::Endpoint* endpoint : endpoints) {
    if (endpoint != nullptr) engine.modify(*endpoint, {qp::attr::state, QpState::error});
  }
}

// A channel's watch would keep it open. Its CQs keep the rest of it.
void Context::disassociate() {
  if (std::exchange(disassociated_, true)) return;
  async_events.post(
      bytes_of(ib_uverbs_async_event_desc{0, static_cast<uint32_t>(AsyncEvent::device_fatal), 0}));
  async_events.hang_up();
  arena.page().device_removed = 1;
  for (const auto& [inode, channel] : std::exchange(channels, {})) {
    channel->watch.reset();
    channel->pipe.hang_up();
  }
}

void Context::post_port_event(AsyncEvent event) const {
  async_events.post(bytes_of(ib_uverbs_async_event_desc{1, static_cast<uint32_t>(event), 0}));
}

Rkey Context::claim_key() {
  Rkey key{};
  while (!key_indexes_.insert(mr::KeyTable::index_of(key)).second) key = Rkey{random_()};
  return key;
}

}  // namespace uroce::verbs
