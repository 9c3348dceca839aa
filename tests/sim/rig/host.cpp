#include "tests/sim/rig/host.hpp"

#include <stdexcept>

#include "transport/wire/icrc.hpp"

namespace uroce::rig {

Mac mac_of(unsigned host) { return {{2, 0, 0, 0, 0, static_cast<uint8_t>(host)}}; }

Ip ip_of(unsigned host, bool ipv6) {
  Ip ip =
      ipv6 ? Ip{{0x20, 0x01, 0x0d, 0xb8}} : Ip::from_v4(std::array<uint8_t, 4>{192, 0, 2}.data());
  ip.bytes.back() = static_cast<uint8_t>(host);
  return ip;
}

wire::Path path_between(unsigned from, unsigned to, bool ipv6) {
  return {.source_mac = mac_of(from),
          .destination_mac = mac_of(to),
          .source = ip_of(from, ipv6),
          .destination = ip_of(to, ipv6)};
}

Buffer make_frame(const wire::Path& path, const wire::Headers& headers, Bytes payload) {
  Buffer frame(limits::frame_bytes - limits::mtu + payload.size());
  const wire::Draft draft = wire::Route(path).write(frame.data(), headers, payload.size());
  std::ranges::copy(payload, draft.payload());
  wire::seal(draft.ip());
  return {frame.data(), frame.data() + draft.length};
}

wire::Packet parse_sound(Bytes frame) {
  wire::Packet packet;
  insist(wire::parse(frame, packet), "a frame does not parse");
  if (packet.icrc() != wire::compute_icrc(packet.ip) && !wire::is_rxe_flush(packet.ip))
    throw std::logic_error("an ICRC is wrong");
  return packet;
}

Host::Host(unsigned host_number, size_t memory_bytes,
           std::shared_ptr<transport::PeerWindows> windows, unsigned lcore,
           const transport::Tuning& tuning)
    : Program(host_number, memory_bytes), engine(*this, std::move(windows), lcore, tuning) {
  engine.set_port(mac_of(number), limits::mtu);
}

void Host::pass(Time now, std::span<const Buffer> frames, const Refusal* forced) {
  engine.begin(now);
  const std::vector<Bytes> all(frames.begin(), frames.end());
  for (std::span<const Bytes> rest = all; !rest.empty();) {
    const wire::Packet packet = parse_sound(rest.front());
    rest = rest.subspan(1);
    transport::Endpoint* taker = engine.receive(packet, wire::Reach::wire, forced);
    if (taker == nullptr || forced != nullptr || !takes_trains) continue;
    const size_t taken = engine.receive_train(packet, *taker, rest);
    rest = rest.subspan(taken);
    followers += taken;
  }
  engine.finish();
  if (!lent_.empty()) throw std::logic_error("a buffer was neither sent nor discarded");
}

uint8_t* Host::take_buffer(const transport::QpContext& /*sender*/, wire::Reach /*reach*/,
                           size_t /*payload_bytes*/) {
  if (lent_.size() >= room) return nullptr;
  if (free_.empty()) free_.push_back(std::make_unique_for_overwrite<FrameBuffer>());
  lent_.push_back(std::move(free_.back()));
  free_.pop_back();
  return lent_.back()->data();
}

void Host::send(std::span<const transport::Frame> frames) {
  for (const transport::Frame& frame : frames) {
    sent.emplace_back(frame.draft.data, frame.draft.data + frame.draft.length);
    take_back(frame.draft.data);
  }
}

void Host::take_back(const uint8_t* data) {
  const auto found = std::ranges::find_if(lent_, [&](auto& lent) { return lent->data() == data; });
  if (found == lent_.end()) throw std::logic_error("a buffer came back twice");
  free_.push_back(std::move(*found));
  lent_.erase(found);
}

}  // namespace uroce::rig
