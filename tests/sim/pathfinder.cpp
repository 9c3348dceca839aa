#include "tests/sim/pathfinder.hpp"

#include <cerrno>

namespace uroce::sim {
namespace {

constexpr uint64_t solicitations = 10;  // Before a NIC gives up.

void open_side(Side& side) {
  rig::Station& host = side.node->host;
  side.open = true;
  if (side.destroyed) return;
  if (side.link->has_no_path) return host.move(*side.qp, QpState::error);
  host.addresses[raw(side.qp->qpn())] = {rig::default_pd, wire::Route(*side.path)};
  host.bring_up(*side.qp, side.attributes, *side.path);
}

}  // namespace

Pathfinder::Pathfinder(Scenario& scenario) {
  for (Link& link : scenario.links) {
    for (Side& side : link.sides)
      side.node->host.bring_up(*side.qp, side.attributes, {}, QpState::init);
    for (Side& side : link.sides) {
      if (link.uses_cm && !side.is_active) continue;  // It answers the way that the REQ came.
      ++searching_;
      side.node->host.agent().resolve(
          Time{}, {}, rig::ip_of(side.peer->node->host.number, link.ipv6), {},
          [this, &side](int error, const wire::Path& path) { on_result(side, error, path); });
    }
  }
}

void Pathfinder::on_result(Side& side, int error, const wire::Path& path) {
  Link& link = *side.link;
  require(!side.path, side, "its search for a path ends once");
  --searching_;
  side.path = path;
  if (error != 0) {
    require(error == ETIMEDOUT && harm >= solicitations && !link.loops(), side,
            "it finds no path only if every try meets a fault");
    link.cut = link.has_no_path = true;
    ++failures;
  } else {
    const wire::Path right =
        rig::path_between(side.node->host.number, side.peer->node->host.number, link.ipv6);
    require(path.source_mac == right.source_mac && path.destination_mac == right.destination_mac &&
                path.source == right.source && path.destination == right.destination &&
                path.reach == (link.loops() ? wire::Reach::local : wire::Reach::wire),
            side, "its path leads to its peer");
  }
  // Such programs wait for each other before they send.
  if (!link.uses_cm && side.peer->path) std::ranges::for_each(link.sides, open_side);
}

}  // namespace uroce::sim
