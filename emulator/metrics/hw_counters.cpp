#include "emulator/metrics/hw_counters.hpp"

namespace uroce::emulator {
namespace {

constexpr std::chrono::milliseconds lifespan{1000};

}  // namespace

HwCounters::HwCounters(EventLoop& loop, Lcores& lcores, const Clients& clients)
    : lcores_(lcores), clients_(clients), timer_(loop) {
  write({});
}

void HwCounters::refresh() {
  const auto totals = std::make_shared<std::vector<Totals>>(lcores_.size());
  lcores_.post_to_all(
      [totals](Lcore& lcore, unsigned index) {
        (*totals)[index] = {lcore.engine().totals(), lcore.reasons()};
      },
      [this, totals] { write(*totals); });
}

void HwCounters::follow_clients() {
  if (std::exchange(following_, true)) return;
  timer_.after(lifespan, [this] {
    following_ = false;
    refresh();
    if (!clients_.contexts().empty()) follow_clients();
  });
}

void HwCounters::write(const std::vector<Totals>& lcores) {
  transport::Counters all;
  for (const Totals& lcore : lcores) all += lcore.counters;
  const auto times = [&](Reason reason) {
    uint64_t sum = 0;
    for (const Totals& lcore : lcores) sum += lcore.reasons[static_cast<size_t>(reason)];
    return sum;
  };
  const std::map<std::string, uint64_t> values{
      {"sent_pkts", all.tx_packets},
      {"rcvd_pkts", all.rx_packets},
      {"duplicate_request", times(Reason::psn_duplicate) + times(Reason::psn_already_used) +
                                times(Reason::psn_far_behind) + times(Reason::psn_before_first)},
      {"out_of_seq_request", times(Reason::psn_ahead) + times(Reason::psn_far_ahead)},
      {"rcvd_rnr_err", all.rnr_naks_received},
      {"send_rnr_err", times(Reason::receiver_not_ready) + times(Reason::fault_rnr)},
      {"rcvd_seq_err", all.sequence_naks_received},
      {"ack_deferred", 0},  // rxe counts hand-overs between its tasks, and an lcore has none.
      {"retry_exceeded_err", times(Reason::retry_exceeded)},
      {"retry_rnr_exceeded_err", times(Reason::rnr_retry_exceeded)},
      {"completer_retry_err", times(Reason::retransmitted)},
      {"send_err", times(Reason::link_down)},
      {"link_downed", link_downed_},
      {"rdma_sends", all.sends_completed},
      {"rdma_recvs", all.sends},
      {"lifespan", lifespan.count()}};
  try {
    for (const auto& [name, value] : values) {
      const auto old = written_.find(name);
      if (old != written_.end() && old->second == value) continue;
      clients_.sysfs().set_counter(name, value);
      written_[name] = value;
    }
  } catch (const std::system_error&) {
    // A full /dev/shm must not stop the device. The next refresh tries again.
  }
}

}  // namespace uroce::emulator
