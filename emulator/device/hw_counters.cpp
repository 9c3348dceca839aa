#include "emulator/device/hw_counters.hpp"

namespace uroce::emulator {
namespace {

constexpr std::chrono::milliseconds lifespan{1000};

uint64_t count_of(Reason reason, const nic::ReasonCounts& counts) {
  return counts[static_cast<size_t>(reason)];
}

}  // namespace

HwCounters::HwCounters(EventLoop& loop, NicHost& host, const Clients& clients,
                       verbs::SysfsTree& tree)
    : host_(host), tree_(tree), clients_(clients), timer_(loop) {}

void HwCounters::set_listed(bool listed) {
  listed_ = listed;
  write(NicSnapshot{&host_, {}});
}

void HwCounters::refresh() {
  take_snapshot(host_.lcores(), {&host_}, Detail::totals,
                [this](const Snapshot& snapshot) { write(snapshot.nics.front()); });
}

void HwCounters::follow_clients() {
  if (std::exchange(following_, true)) return;
  timer_.after(lifespan, [this] {
    following_ = false;
    refresh();
    if (!clients_.contexts().empty()) follow_clients();
  });
}

HwCounters::Values HwCounters::of_rxe(const NicSnapshot& snapshot) const {
  transport::Counters all;
  for (const PipelineSnapshot& pipeline : snapshot.pipelines) all += pipeline.totals;
  const auto times = [counts = snapshot.reasons()](Reason reason) {
    return count_of(reason, counts);
  };
  return {
      {"sent_pkts", all.tx_packets},
      {"rcvd_pkts", all.rx_packets},
      {"duplicate_request", times(Reason::psn_duplicate) + times(Reason::psn_already_used) +
                                times(Reason::psn_far_behind) + times(Reason::psn_before_first)},
      {"out_of_seq_request", all.early_requests},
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
      {"rdma_recvs", all.sends}};
}

// Those that are always 0 count faults of an InfiniBand link or switch.
HwCounters::Values HwCounters::standard(const NicSnapshot& snapshot) const {
  constexpr uint64_t word_bytes = 4;
  nic::PortCounters all;
  for (const PipelineSnapshot& pipeline : snapshot.pipelines)
    nic::PortCounters::each(
        [&](const char*, auto counter) { all.*counter += pipeline.port.*counter; });
  const auto times = [counts = snapshot.reasons()](Reason reason) {
    return count_of(reason, counts);
  };
  uint64_t bad_icrcs = 0;
  for (const ReasonInfo& info : all_reasons()) {
    if (std::string_view(info.id).starts_with("icrc_") && info.reason != Reason::icrc_ignored)
      bad_icrcs += times(info.reason);
  }
  return {{"port_xmit_packets", all.tx_frames + all.looped_frames},
          {"port_rcv_packets", all.rx_frames + all.looped_frames},
          {"port_xmit_data", (all.tx_bytes + all.looped_bytes) / word_bytes},
          {"port_rcv_data", (all.rx_bytes + all.looped_bytes) / word_bytes},
          {"port_xmit_wait", all.tx_pauses},
          {"port_xmit_discards", times(Reason::link_down) + times(Reason::link_refused)},
          {"port_rcv_errors", bad_icrcs},
          {"link_downed", link_downed_},
          {"symbol_error", 0},
          {"link_error_recovery", 0},
          {"local_link_integrity_errors", 0},
          {"excessive_buffer_overrun_errors", 0},
          {"port_rcv_remote_physical_errors", 0},
          {"port_rcv_switch_relay_errors", 0},
          {"port_rcv_constraint_errors", 0},
          {"port_xmit_constraint_errors", 0},
          {"VL15_dropped", 0}};
}

void HwCounters::write(const NicSnapshot& snapshot) {
  if (!listed_) return;
  try {
    write("hw_counters/", of_rxe(snapshot));
    write("hw_counters/", {{"lifespan", lifespan.count()}});
    write("counters/", standard(snapshot));
  } catch (const std::system_error&) {
    // A full /dev/shm must not stop the device. The next refresh tries again.
  }
}

void HwCounters::write(const std::string& folder, const Values& values) {
  for (const auto& [name, value] : values) tree_.set_counter(host_.number(), folder + name, value);
}

}  // namespace uroce::emulator
