#include "emulator/capture/tap.hpp"

#include "transport/wire/packet.hpp"

namespace uroce::emulator {
namespace {

static_assert(std::is_trivially_copyable_v<Tap::Notes>);

constexpr size_t bytes_per_entry = 128;

template <class T>
bool has(const std::vector<T>& list, const T& item) {
  return std::ranges::find(list, item) != list.end();
}

// Goes round once, so that no lcore waits for the ring's pages.
template <class T>
void touch_pages(boost::lockfree::spsc_queue<T>& ring) {
  const std::array<T, 256> zeros{};
  while (ring.push(zeros.data(), zeros.size()) != 0) {
  }
  ring.reset();
}

}  // namespace

bool CaptureFilter::passes(const nic::FrameEvent& event) const {
  if (device ? !event.for_one_device || event.party.device != device : !event.for_all_devices)
    return false;
  const auto either_end = [&](const auto& test) {
    return test(event.party) || (event.sender && test(*event.sender));
  };
  const auto is_own = [&](const nic::Party& party) {
    return (!uid || party.owner.uid == *uid) && (run == 0 || party.owner.run == run);
  };
  if (!either_end(is_own)) return false;
  if (qps.empty() && peers.empty()) return true;

  wire::Packet packet;
  wire::parse(event.frame, packet);
  const auto is_listed = [&](const nic::Party& party) {
    return packet.has_bth && std::ranges::any_of(qps, [&](const Qp& qp) {
             return qp.qpn == party.qpn && qp.device.value_or(party.device) == party.device;
           });
  };
  if (!qps.empty() && !either_end(is_listed)) return false;
  return peers.empty() || has(peers, packet.source) || has(peers, packet.destination);
}

Tap::Tap(CaptureFilter filter, uint32_t snap_length, size_t ring_bytes)
    : filter_(std::move(filter)),
      snap_length_(snap_length),
      frames_(ring_bytes / bytes_per_entry),
      bytes_(ring_bytes) {
  touch_pages(frames_);
  touch_pages(bytes_);
}

void Tap::on_frame(const nic::FrameEvent& event) {
  if (!filter_.passes(event)) return;
  const auto length = static_cast<uint32_t>(event.frame.size());
  const uint32_t kept = std::min(length, snap_length_);
  const bool has_notes = event.fault || event.verdict != nullptr;
  if (frames_.write_available() == 0 ||
      bytes_.write_available() < kept + (has_notes ? sizeof(Notes) : 0)) {
    ++missed_;
    return;
  }
  bytes_.push(event.frame.data(), kept);
  if (has_notes) {
    const Notes notes{event.fault,
                      event.verdict != nullptr ? std::optional(*event.verdict) : std::nullopt};
    bytes_.push(bytes_of(notes).data(), sizeof notes);
  }
  frames_.push({std::chrono::steady_clock::now(), std::exchange(missed_, 0), length, kept,
                event.party.device, event.direction, has_notes});
}

Tap::Frame Tap::take(std::vector<uint8_t>& data, Notes& notes) {
  const Frame frame = frames_.front();
  frames_.pop();
  data.resize(frame.kept);
  bytes_.pop(data.data(), data.size());
  if (frame.has_notes) bytes_.pop(reinterpret_cast<uint8_t*>(&notes), sizeof notes);
  return frame;
}

}  // namespace uroce::emulator
