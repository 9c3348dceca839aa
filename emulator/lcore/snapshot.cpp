#include "emulator/lcore/snapshot.hpp"

namespace uroce::emulator {

std::vector<QpSnapshot> Snapshot::qps() const {
  std::vector<QpSnapshot> all;
  for (const LcoreSnapshot& lcore : lcores)
    all.insert(all.end(), lcore.qps.begin(), lcore.qps.end());
  std::ranges::sort(all, {}, &QpSnapshot::qpn);
  return all;
}

void take_snapshot(Lcores& lcores, const std::function<void(const Snapshot&)>& done) {
  const auto snapshot = std::make_shared<Snapshot>();
  snapshot->lcores.resize(lcores.size());
  lcores.post_to_all(
      [snapshot](Lcore& lcore, unsigned index) {
        LcoreSnapshot& copy = snapshot->lcores[index];
        copy = {lcore.counters(), lcore.reasons(), lcore.engine().totals(), {}};
        copy.qps.reserve(lcore.engine().endpoints().size());
        for (const auto& [qpn, endpoint] : lcore.engine().endpoints()) {
          const qp::QueuePair& qp = endpoint->qp;
          copy.qps.push_back({index, qpn, qp.type, qp.state(), qp.owner, qp.attributes,
                              qp.leniency.any_peer ? Ip{} : endpoint->route.path().destination,
                              endpoint->expected_psn(), endpoint->next_psn(), endpoint->msn(),
                              qp.cause(), endpoint->counters});
        }
      },
      [snapshot, done] { done(*snapshot); });
}

}  // namespace uroce::emulator
