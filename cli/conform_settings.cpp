#include "cli/conform_settings.hpp"

#include <fmt/format.h>

#include <random>

#include "common/printable.hpp"
#include "common/values.hpp"
#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::cli {
namespace {

template <class T>
T conform_value(std::optional<T> value, const char* flag, const std::string& text,
                std::string_view kind) {
  if (value) return *value;
  if (text.empty()) throw std::invalid_argument(fmt::format("conform needs {}", flag));
  throw std::invalid_argument(
      fmt::format("{} must be {}, not \"{}\"", flag, kind, printable(excerpt(text))));
}

template <class T = uint32_t>
T conform_number(const char* flag, const std::string& text,
                 uint64_t most = std::numeric_limits<T>::max(), bool is_size = false) {
  std::optional<uint64_t> number = is_size ? parse_size(text) : parse_number(text);
  if (number > most) number.reset();
  return static_cast<T>(
      conform_value(number, flag, text, fmt::format("a number from 0 to {:#x}", most)));
}

Duration conform_wait(const char* flag, const std::string& text) {
  return conform_value(parse_duration(text, std::chrono::hours(24)), flag, text,
                       "a time of up to a day, such as 500ms");
}

void read_way_in(const ConformFlags& flags, conform::Settings& settings) {
  const bool has_numbers = flags.qpn && flags.peer_qpn && flags.psn;
  if (flags.cm_port && (flags.qpn || flags.peer_qpn || flags.psn || flags.reset))
    throw std::invalid_argument("--cm-port excludes --qpn, --peer-qpn, --psn and --reset");
  if (flags.cm_port) {
    settings.cm_port = conform_number<uint16_t>("--cm-port", *flags.cm_port);
    return;
  }
  if (!has_numbers)
    throw std::invalid_argument("conform needs --cm-port, or all of --qpn, --peer-qpn and --psn");
  settings.qpn = Qpn{conform_number("--qpn", flags.qpn.value_or(""), mask24)};
  settings.peer_qpn = Qpn{conform_number("--peer-qpn", flags.peer_qpn.value_or(""), mask24)};
  settings.psn = Psn(conform_number("--psn", flags.psn.value_or(""), mask24));
  if (flags.reset) {
    const bool takes_psn = flags.reset->find(psn_placeholder) != std::string::npos;
    settings.reset = takes_psn ? conform::Reset::any_psn : conform::Reset::first_psn;
  }
}

void read_responder(const ConformFlags& flags, conform::Settings& settings) {
  settings.address = conform_number<uint64_t>("--addr", flags.address);
  settings.rkey = Rkey{conform_number("--rkey", flags.rkey)};
  settings.length = conform_number<uint64_t>("--length", flags.length, UINT64_MAX, true);
  if (flags.supports) settings.supports = conform::parse_operations(printable(*flags.supports));
  if (flags.mtu) settings.mtu = conform_number("--mtu", *flags.mtu);
  if (flags.depth) settings.depth = conform_number("--depth", *flags.depth);
  if (flags.receives) settings.receives = conform_number("--receives", *flags.receives);
  if (flags.receive_size)
    settings.receive_bytes = conform_number("--receive-size", *flags.receive_size, 1U << 31, true);
}

void read_run(const ConformFlags& flags, conform::Settings& settings) {
  if (flags.wrap_reach)
    settings.wrap_reach = conform_number("--wrap-reach", *flags.wrap_reach, mask24 + 1);
  if (flags.timeout) settings.timeout = conform_wait("--timeout", *flags.timeout);
  if (flags.quiet) settings.quiet = conform_wait("--quiet", *flags.quiet);
  if (flags.pkey) settings.pkey = conform_number<uint16_t>("--pkey", *flags.pkey);
  if (settings.pkey <= 0x8000)
    throw std::invalid_argument("--pkey must be a full member's, from 0x8001 to 0xffff");
  settings.seed =
      flags.seed ? conform_number<uint64_t>("--seed", *flags.seed) : std::random_device{}();
  settings.only = flags.only;
  settings.skip = flags.skip;
}

// The longest frame has an MTU of payload, a RETH and four bytes more.
void check_link(const emulator::KernelLink& link, const conform::Settings& settings) {
  const size_t longest = (settings.ip.is_v4() ? wire::ipv4_bytes : wire::ipv6_bytes) +
                         wire::udp_bytes + wire::info(wire::op::write_only_immediate).header_bytes +
                         settings.mtu + wire::icrc_bytes;
  if (!link.is_ethernet) throw std::invalid_argument(link.name + " is not an Ethernet interface");
  if (longest > link.mtu) {
    throw std::invalid_argument(fmt::format("--mtu {} needs a link MTU of {}, and {} has {}",
                                            settings.mtu, longest, link.name, link.mtu));
  }
  if (!link.up) throw std::runtime_error(link.name + " is down, or has no carrier");
}

void ask_kernel(const std::string& iface, const Cidr& own, ConformSetup& setup) {
  conform::Settings& settings = setup.settings;
  emulator::Netlink netlink;
  setup.link = conform_value(netlink.link(iface), "--iface", iface, "an interface of this host");
  check_link(setup.link, settings);
  settings.mac = setup.link.mac;
  for (const emulator::KernelAddress& address : netlink.addresses())
    settings.host_has_ip |= address.link == setup.link.index && address.cidr.ip == own.ip;
  if (!settings.peer_mac && !own.contains(settings.peer)) {
    const emulator::KernelRoute route =
        netlink.route(settings.host_has_ip ? own.ip : Ip(), settings.peer, setup.link.index);
    if (route.kind != emulator::KernelRoute::Kind::usable) {
      throw std::invalid_argument(
          fmt::format("{} is not in {}, and has no route through {}. Give the gateway's --peer-mac",
                      settings.peer.text(), own.text(), iface));
    }
    settings.gateway = route.hop;
  }
  if (!settings.peer_mac) {
    settings.peer_mac =
        netlink.permanent_neighbour(settings.gateway.value_or(settings.peer), setup.link.index);
  }
}

}  // namespace

ConformSetup conform_setup(const ConformFlags& flags) {
  ConformSetup setup;
  conform::Settings& settings = setup.settings;
  const Cidr own =
      conform_value(Cidr::parse(flags.ip), "--ip", flags.ip, "an address, such as 10.0.0.1/24");
  settings.ip = own.ip;
  settings.peer = conform_value(Ip::parse(flags.peer), "--peer", flags.peer, "an IP address");
  if (flags.peer_mac) {
    settings.peer_mac =
        conform_value(Mac::parse(*flags.peer_mac), "--peer-mac", *flags.peer_mac, "a MAC address");
  }
  read_way_in(flags, settings);
  read_responder(flags, settings);
  read_run(flags, settings);
  conform::check(settings);
  ask_kernel(flags.iface, own, setup);
  return setup;
}

}  // namespace uroce::cli
