#include "nic/gsi.hpp"

#include <utility>

namespace uroce::nic {

// A message is answered the way it came, so a tagged REQ gets a tagged REP, and an initiator
// need not answer ARP.
void Gsi::receive(Time now, const wire::Packet& packet, bool looped, const Mac& own_mac) {
  wire::Path back = wire::Path::back_to(packet, own_mac);
  back.reach = looped ? wire::Reach::local : wire::Reach::wire;
  manager_.receive(now, packet, back);
}

std::vector<cm::Event> Gsi::take_events() {
  cm::Output output = manager_.take_output();
  for (const Incident& incident : output.incidents) host_.attempt([&] { host_.report(incident); });
  for (const cm::Outgoing& out : output.mads) host_.attempt([&] { send(out); });
  return std::move(output.events);
}

void Gsi::send(const cm::Outgoing& out) {
  FrameBytes frame(2 * out.mad.size());
  const wire::Headers headers{.opcode = wire::op::ud | wire::op::send_only,
                              .dest_qpn = out.dest_qpn,
                              .psn = std::exchange(next_psn_, next_psn_ + 1),
                              .qkey = cm::gsi_qkey,
                              .source_qpn = gsi_qpn};
  wire::Path path = out.path;
  path.pkey = manager_.pkey();
  const wire::Draft draft = wire::Route(path).write(frame.data(), headers, out.mad.size());
  std::ranges::copy(out.mad, draft.payload());
  wire::seal(draft.ip(), crc_);
  frame.resize(draft.length);
  send_(std::move(frame), out.path.reach, out.owner);
}

}  // namespace uroce::nic
