#include "emulator/targets/static_listener.hpp"

#include <random>

namespace uroce::emulator {

StaticListener::StaticListener(EventLoop& loop, Lcores& lcores, StaticRegions& regions,
                               verbs::RdmaCm& cm, const ListenerConfig& config)
    : loop_(loop), lcores_(lcores), regions_(regions), cm_(cm), config_(config) {
  if (const int error = cm.listen_static(config.ip, config.port, *this)) {
    throw UsageError(config.origin, "cannot listen on port " + std::to_string(config.port) + ": " +
                                        std::strerror(error));
  }
}

void StaticListener::on_request(const verbs::StaticRequest& request) {
  const unsigned lcore = next_lcore_++ % lcores_.size();
  const bool has_room = connections_.size() < config_.max_connections;
  const auto qpn = has_room ? lcores_.directory().claim_any(lcore) : std::nullopt;
  if (!qpn)
    return cm_.reject_static(request.id, cm::Rej::no_resources,
                             "the listener has its max_connections");

  const qp::Setup setup{.qpn = *qpn,
                        .pd = regions_.pd(config_.pd),
                        .keys = &regions_.keys(),
                        .leniency = config_.leniency};
  const auto connection = connections_[request.id] =
      std::make_shared<Connection>(loop_, setup, lcore);
  qpns_.insert(*qpn);
  qp::Attributes attributes = config_.attributes;
  attributes.mtu = mtu_bytes(request.terms.mtu);
  attributes.dest_qpn = request.terms.peer_qpn;
  attributes.rq_psn = Psn(std::random_device{}());
  wire::Path path = request.path;
  path.source_port = wire::source_port_for(path.flow_label, *qpn);
  lcores_.post(
      lcore,
      [connection, attributes, path](Lcore& on) {
        on.engine().add(connection->endpoint);
        on.engine().configure(connection->endpoint, attributes, path);
      },
      [this, id = request.id, attributes] { accept(id, attributes); });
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
  await_first_packet(id, attributes.rq_psn, checks);
  cm_.accept_static(id, {found->second->endpoint.qp.qpn, attributes.rq_psn,
                         attributes.max_dest_rd_atomic, 0, data});
}

// Hand-made initiators may send no RTU. Their first request then establishes the connection.
void StaticListener::await_first_packet(cm::Id id, Psn first, unsigned checks_left) {
  Connection& connection = *connections_.at(id);
  if (connection.endpoint.published_psn() != first) return cm_.notify_static(id);
  if (checks_left == 0) return;
  connection.timer.after(std::chrono::milliseconds(200),
                         [=, this] { await_first_packet(id, first, checks_left - 1); });
}

void StaticListener::on_closed(cm::Id id) {
  const auto entry = connections_.extract(id);
  if (entry.empty()) return;
  const std::shared_ptr<Connection>& connection = entry.mapped();
  connection->timer.cancel();
  qpns_.erase(connection->endpoint.qp.qpn);
  lcores_.post(
      connection->lcore, [connection](Lcore& on) { on.engine().remove(connection->endpoint); },
      [this, connection] { lcores_.directory().release(connection->endpoint.qp.qpn); });
}

}  // namespace uroce::emulator
