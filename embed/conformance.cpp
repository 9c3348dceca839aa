#include "embed/conformance.hpp"

#include "qp/static_keys.hpp"

namespace uroce::embed {

conform::Settings conformance_settings(const char* text, Runner& runner) {
  const Settings in(text, {"peer", "cm_port", "qpn", "peer_qpn", "psn", "reset", "addr", "rkey",
                           "length", "supports", "mtu", "depth", "receive_size", "receives",
                           "wrap_reach", "only", "skip", "timeout", "quiet"});
  const nic::PortState& port = runner.port();
  conform::Settings out{.mac = port.mac, .ip = port.gids.front().cidr.ip, .peer = in.ip("peer")};
  const Ip hop = runner.hop_to(out.peer);
  if (hop != out.peer) out.gateway = hop;
  out.peer_mac = runner.permanent_neighbour(hop);
  if (port.vlan != wire::untagged) out.vlan = static_cast<uint16_t>(port.vlan);
  out.pkey = port.pkey | wire::full_member;

  if (in.has("cm_port")) {
    for (const char* key : {"qpn", "peer_qpn", "psn", "reset"}) {
      if (in.has(key)) reject("{} is for a QP with fixed numbers, and cm_port for the CM", key);
    }
    out.cm_port = static_cast<uint16_t>(in.number("cm_port", 1, UINT16_MAX));
  } else {
    out.qpn = Qpn{static_cast<uint32_t>(in.number("qpn", 2, mask24 - 1))};
    out.peer_qpn = Qpn{static_cast<uint32_t>(in.number("peer_qpn", 0, mask24 - 1))};
    out.psn = Psn(in.number_or("psn", 0, mask24, 0U));
    out.reset = static_cast<conform::Reset>(in.choice("reset", {"none", "first_psn", "any_psn"}));
  }

  out.address = in.number("addr", 0, UINT64_MAX);
  out.rkey = Rkey{static_cast<uint32_t>(in.number("rkey", 0, UINT32_MAX))};
  out.length = in.size("length", uint64_t{1} << 60);
  if (in.has("supports")) out.supports = conform::parse_operations(in.text("supports"));
  out.mtu = qp::read_mtu(in);
  if (in.has("depth")) out.depth = static_cast<unsigned>(in.number("depth", 1, UINT8_MAX));
  if (in.has("receive_size"))
    out.receive_bytes = static_cast<uint32_t>(in.size("receive_size", limits::message_bytes));
  if (in.has("receives"))
    out.receives = static_cast<unsigned>(in.number("receives", 0, conform::most_receives));
  out.wrap_reach = in.number_or("wrap_reach", 0, mask24 + 1, out.wrap_reach);
  out.only = in.list("only").value_or(out.only);
  out.skip = in.list("skip").value_or(out.skip);
  // A simulator spends real time on each cycle of a wait.
  out.timeout = in.duration_or("timeout", std::chrono::milliseconds(1));
  out.quiet = in.duration_or("quiet", std::chrono::microseconds(50));
  out.seed = runner.seed();
  return out;
}

}  // namespace uroce::embed
