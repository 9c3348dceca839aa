#include "emulator/host/snapshot.hpp"

namespace uroce::emulator {
namespace {

void copy_qps(const transport::Engine& engine, unsigned lcore, std::vector<QpSnapshot>& to) {
  to.reserve(engine.endpoints().size());
  for (const auto& [qpn, endpoint] : engine.endpoints()) {
    const qp::QueuePair& qp = endpoint->qp;
    to.push_back({lcore, qpn, qp.type, qp.state(), qp.owner, qp.attributes,
                  qp.leniency.any_peer ? Ip{} : endpoint->route.path().destination,
                  endpoint->expected_psn(), endpoint->next_psn(), endpoint->msn(), qp.cause(),
                  endpoint->counters});
  }
}

}  // namespace

std::vector<QpSnapshot> NicSnapshot::qps() const {
  std::vector<QpSnapshot> all;
  for (const PipelineSnapshot& pipeline : pipelines)
    all.insert(all.end(), pipeline.qps.begin(), pipeline.qps.end());
  std::ranges::sort(all, {}, &QpSnapshot::qpn);
  return all;
}

nic::ReasonCounts NicSnapshot::reasons() const {
  nic::ReasonCounts counts = host->own_reasons();
  for (const PipelineSnapshot& pipeline : pipelines)
    std::ranges::transform(counts, pipeline.reasons, counts.begin(), std::plus{});
  return counts;
}

void take_snapshot(Lcores& lcores, const std::vector<NicHost*>& hosts, Detail detail,
                   const std::function<void(const Snapshot&)>& done) {
  const auto snapshot = std::make_shared<Snapshot>();
  snapshot->sleeps.resize(lcores.size());
  for (NicHost* host : hosts)
    snapshot->nics.push_back({host, std::vector<PipelineSnapshot>(lcores.size())});
  lcores.post_to_all(
      [snapshot, detail](Lcore& lcore, unsigned index) {
        snapshot->sleeps[index] = lcore.sleeps();
        for (NicSnapshot& nic : snapshot->nics) {
          nic::Pipeline& pipeline = nic.host->nic().pipeline(index);
          PipelineSnapshot& copy = nic.pipelines[index];
          copy = {pipeline.counters(), pipeline.reasons(), pipeline.engine().totals()};
          if (detail == Detail::qps) copy_qps(pipeline.engine(), index, copy.qps);
          if (index == 0) nic.queue = nic.host->queue_counters();
        }
      },
      [snapshot, done] { done(*snapshot); });
}

}  // namespace uroce::emulator
