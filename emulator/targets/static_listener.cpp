#include "emulator/targets/static_listener.hpp"

#include <random>

namespace uroce::emulator {

StaticListener::StaticListener(EventLoop& loop, NicHost& host, StaticRegions& regions,
                               verbs::RdmaCm& cm, const ListenerConfig& config)
    : loop_(loop), host_(host), regions_(regions), cm_(cm), config_(config), survey_timer_(loop) {}

void StaticListener::listen() {
  if (const int error = cm_.listen_static(host_.number(), config_.ip, config_.port, *this)) {
    throw UsageError(config_.origin, "cannot listen on port " + std::to_string(config_.port) +
                                         ": " + std::strerror(error));
  }
}

void StaticListener::on_request(const verbs::StaticRequest& request) {
  if (!is_full()) return admit(request);
  if (!reclaimable()) return reject(request.id);
  // That connection may have had traffic since the last survey.
  waiting_.push_back(request);
  survey();
}

void StaticListener::reject(cm::Id id) {
  cm_.reject_static(
      host_.number(), id, cm::Rej::no_resources,
      "the listener has its max_connections, and none has been idle for its reclaim_after");
}

void StaticListener::admit(const verbs::StaticRequest& request) {
  const unsigned lcore = next_lcore_++ % host_.lcores().size();
  const auto qpn = host_.nic().directory().claim_any(lcore);
  if (!qpn)
    return cm_.reject_static(host_.number(), request.id, cm::Rej::no_resources,
                             "every QP number is in use");

  const qp::Setup setup{.qpn = *qpn,
                        .pd = regions_.pd(config_.pd),
                        .keys = &regions_.keys(lcore),
                        .leniency = config_.leniency,
                        .is_static = true};
  const auto connection = connections_[request.id] =
      std::make_shared<Connection>(loop_, setup, lcore);
  qpns_.insert(*qpn);
  qp::Attributes attributes = config_.attributes;
  attributes.mtu = mtu_bytes(request.terms.mtu);
  attributes.dest_qpn = request.terms.peer_qpn;
  attributes.rq_psn = Psn(std::random_device{}());
  wire::Path path = request.path;
  path.source_port = wire::source_port_for(path.flow_label, *qpn);
  host_.on_lcore(
      lcore,
      [connection, attributes, path](transport::Engine& engine) {
        engine.add(connection->endpoint);
        engine.configure(connection->endpoint, attributes, path);
      },
      [this, id = request.id, attributes] { accept(id, attributes); });
  if (connections_.size() == 1) survey();
}

void StaticListener::accept(cm::Id id, const qp::Attributes& attributes) {
  constexpr unsigned checks = 600;  // Longer than any wait for an RTU.
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  const mr::Region& region = regions_.named(config_.region).region;
  std::array<uint8_t, 20> data{};
  store_be64(&data[0], region.iova);
  store_be32(&data[8], raw(region.key));
  store_be64(&data[12], region.length);
  await_first_packet(id, attributes.rq_psn, checks * host_.tuning().time_scale.factor);
  cm_.accept_static(
      host_.number(), id,
      {found->second->endpoint.qp.qpn, attributes.rq_psn, attributes.max_dest_rd_atomic, 0, data});
}

// Hand-made initiators may send no RTU. Their first request then establishes the connection.
void StaticListener::await_first_packet(cm::Id id, Psn first, unsigned checks_left) {
  Connection& connection = *connections_.at(id);
  if (connection.endpoint.published_psn() != first) return cm_.notify_static(host_.number(), id);
  if (checks_left == 0) return;
  connection.timer.after(std::chrono::milliseconds(200),
                         [=, this] { await_first_packet(id, first, checks_left - 1); });
}

// Learns of traffic from the packet counters that each QP has anyway, so the data path does
// nothing for it. Traffic is dated by the survey that finds it, which makes no idle time too long.
void StaticListener::survey() {
  if (config_.reclaim_after == Duration::max() || std::exchange(surveying_, true)) return;
  survey_timer_.cancel();
  const auto surveyed = std::make_shared<std::vector<std::shared_ptr<Connection>>>();
  for (const auto& [id, connection] : connections_) surveyed->push_back(connection);
  host_.on_all_lcores(
      [surveyed](transport::Engine&, unsigned lcore) {
        for (const auto& connection : *surveyed) {
          if (connection->lcore != lcore) continue;
          const transport::Counters& counters = connection->endpoint.counters;
          connection->surveyed_packets = counters.rx_packets + counters.tx_packets;
        }
      },
      [this, surveyed] { end_survey(*surveyed); });
}

void StaticListener::end_survey(const std::vector<std::shared_ptr<Connection>>& surveyed) {
  const Time now = current_time();
  for (const auto& connection : surveyed) {
    if (connection->surveyed_packets == connection->packets) continue;
    connection->packets = connection->surveyed_packets;
    connection->heard_at = now;
  }
  while (!waiting_.empty()) {
    const verbs::StaticRequest request = waiting_.front();
    waiting_.pop_front();
    if (const auto idle = is_full() ? reclaimable() : std::nullopt) reclaim(*idle);
    if (is_full()) {
      reject(request.id);
    } else {
      admit(request);
    }
  }
  surveying_ = false;
  if (connections_.empty()) return;
  const Duration pause =
      std::max<Duration>(config_.reclaim_after / 16, std::chrono::milliseconds(20));
  survey_timer_.after(pause, [this] { survey(); });
}

std::optional<cm::Id> StaticListener::reclaimable() const {
  const auto oldest = std::ranges::min_element(
      connections_, {}, [](const auto& entry) { return entry.second->heard_at; });
  const Duration idle = current_time() - oldest->second->heard_at;
  if (idle / host_.tuning().time_scale.factor < config_.reclaim_after) return std::nullopt;
  return oldest->first;
}

void StaticListener::reclaim(cm::Id id) {
  const auto idle = std::chrono::duration_cast<std::chrono::milliseconds>(
      (current_time() - connections_.at(id)->heard_at) / host_.tuning().time_scale.factor);
  cm_.disconnect_static(host_.number(), id,
                        {.reason = Reason::cm_idle_reclaimed,
                         .actual = static_cast<uint64_t>(idle.count()),
                         .detail = config_.port});
  on_closed(id);
}

void StaticListener::on_closed(cm::Id id) {
  std::erase_if(waiting_, [&](const verbs::StaticRequest& request) { return request.id == id; });
  const auto entry = connections_.extract(id);
  if (entry.empty()) return;
  const std::shared_ptr<Connection>& connection = entry.mapped();
  connection->timer.cancel();
  qpns_.erase(connection->endpoint.qp.qpn);
  host_.on_lcore(
      connection->lcore,
      [connection](transport::Engine& engine) { engine.remove(connection->endpoint); },
      [this, connection] { host_.nic().directory().release(connection->endpoint.qp.qpn); });
}

}  // namespace uroce::emulator
