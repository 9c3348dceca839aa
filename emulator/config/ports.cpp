#include "emulator/config/ports.hpp"

#include <fmt/format.h>

#include "common/values.hpp"
#include "emulator/config/links.hpp"

namespace uroce::emulator {
namespace {

using dpdk::PortKind;

constexpr uint64_t least_socket_buffer = 128 << 10;

// In the kernel's spelling. The domain may be left out, as lspci does.
std::optional<std::string> pci_address_in(const std::string& text) {
  constexpr std::string_view shape = "0000:00:00.0";
  const std::string full = lowered(text.size() == shape.size() ? text : "0000:" + text);
  const bool fits = std::ranges::equal(full, shape, [](uint8_t letter, uint8_t wanted) {
    return wanted == '0' ? std::isxdigit(letter) != 0 : letter == wanted;
  });
  return fits && full[8] <= '1' && full[11] <= '7' ? std::optional(full) : std::nullopt;
}

void read_place(const Section& section, PortConfig& port) {
  if (const auto text = section.text("pci_address")) {
    port.pci_address = pci_address_in(*text).value_or("");
    if (port.pci_address.empty()) {
      section.fail("pci_address", "pci_address is \"" + excerpt(*text) +
                                      "\", but must be a PCI address such as 0000:3b:00.0");
    }
  }
  if (const auto node = section.number("numa_node", 0, 1023))
    port.numa_node = static_cast<int>(*node);
}

void read_sending(const Section& section, PortConfig& port) {
  using transport::CongestionMode;
  using transport::RecoveryMode;
  port.rate = read_rate(section);
  if (section.has("recovery"))
    port.recovery =
        static_cast<RecoveryMode>(section.choice("recovery", transport::recovery_names()));
  if (section.has("congestion"))
    port.congestion =
        static_cast<CongestionMode>(section.choice("congestion", transport::congestion_names()));
}

uint16_t read_pkey(const Section& section) {
  const uint64_t pkey = section.number("pkey", 0, UINT16_MAX).value_or(wire::default_pkey);
  if (pkey == 0 || pkey == wire::full_member) {
    section.fail("pkey", fmt::format("pkey is {:#06x}, which names no partition. It must be from "
                                     "0x8001 to 0xffff, or for a limited member from 0x0001 to "
                                     "0x7fff",
                                     pkey));
  }
  return static_cast<uint16_t>(pkey);
}

// The kernel's interface may carry several devices, if each has a MAC and addresses of its own.
bool can_share(const PortConfig& one, const PortConfig& other) {
  return one.options.kind == PortKind::iface && one.options.mac != other.options.mac &&
         !one.addresses.empty() && !other.addresses.empty();
}

bool shares_an_address(const PortConfig& one, const PortConfig& other) {
  return std::ranges::any_of(one.addresses, [&](const Cidr& address) {
    return std::ranges::count(other.addresses, address.ip, &Cidr::ip) != 0;
  });
}

// A flag may have changed the port's kind since its table was read.
void check_keys_fit_kind(const PortConfig& port) {
  const auto refuse = [&](const std::string& cause) { throw UsageError(port.origin, cause); };
  if (!port.is_udp() && port.options.socket_buffer)
    refuse("[port] socket_buffer is only for a udp port");
  if (!port.is_udp()) return;
  const std::string start = "the kernel makes a udp port's frames, so [port] ";
  if (port.options.mac) refuse(start + "mac has no effect: remove it, or use iface");
  if (!port.gateways.empty()) refuse(start + "gateway has no effect: use `ip route add`");
  if (port.vlan != wire::untagged) refuse(start + "vlan has no effect: name the VLAN's interface");
}

}  // namespace

Section::Form port_form() {
  return {"port",
          limits::devices,
          {"iface", "vdev", "pci", "link", "ip", "gateway", "mac", "mtu", "vlan", "icrc", "device",
           "pci_address", "numa_node", "rate", "recovery", "congestion", "udp", "socket_buffer",
           "pkey"},
          true};
}

PortConfig read_port(const Section& section) {
  PortConfig port{.origin = section.origin()};
  for (const auto& [key, kind] : {std::pair{"iface", PortKind::iface},
                                  {"udp", PortKind::udp},
                                  {"vdev", PortKind::vdev},
                                  {"pci", PortKind::pci},
                                  {"link", PortKind::link}}) {
    const auto name = section.text(key);
    if (!name) continue;
    if (!port.is_on_switch()) section.fail(key, "give only one of iface, udp, vdev, pci and link");
    port.origin = section.origin(key);
    port.options.kind = kind;
    port.options.name = *name;
  }
  port.addresses =
      parse_addresses(section.list("ip").value_or(Section::Keys{}), section.origin("ip"));
  for (const std::string& item : section.list("gateway").value_or(Section::Keys{}))
    port.gateways.push_back(section.parsed<Ip>("gateway", item, Section::an_ip));
  if (const auto mac = section.text("mac"))
    port.options.mac = section.parsed<Mac>("mac", *mac, Section::a_mac);
  if (const auto mtu = section.number("mtu", 340, 9216))
    port.options.mtu = static_cast<uint32_t>(*mtu);
  if (const auto bytes = section.size("socket_buffer", 1U << 30)) {
    if (*bytes < least_socket_buffer)
      section.fail("socket_buffer",
                   "socket_buffer must be at least 128KiB, for two merged datagrams");
    port.options.socket_buffer = static_cast<uint32_t>(*bytes);
  }
  port.vlan = static_cast<uint32_t>(section.number("vlan", 0, 4094).value_or(wire::untagged));
  port.pkey = read_pkey(section);
  port.icrc = static_cast<nic::IcrcPolicy>(section.choice("icrc", nic::icrc_policy_names()));
  port.device = section.text("device").value_or("");
  if (section.has("device") && !is_device_name(port.device))
    section.fail("device", std::string("device must be ") + device_name_form);
  read_place(section, port);
  read_sending(section, port);
  return port;
}

bool is_device_name(const std::string& name) {
  const auto is_plain = [](uint8_t letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  return !name.empty() && name.size() <= 63 && std::ranges::all_of(name, is_plain);
}

std::string default_device_name(unsigned number) { return fmt::format("rxe{}", number); }

DeviceConfig device_with(unsigned number, PortConfig port) {
  check_keys_fit_kind(port);
  const auto byte = static_cast<uint8_t>(number);
  if (port.device.empty()) port.device = default_device_name(number);
  if (port.pci_address.empty()) {
    const std::string& devargs = port.options.name;
    // No machine has this PCI domain.
    port.pci_address = port.options.kind == PortKind::pci ? devargs.substr(0, devargs.find(','))
                                                          : fmt::format("00ee:{:02x}:00.0", number);
  }
  if (port.is_on_switch()) {
    if (!port.options.mac) port.options.mac = Mac{{2, 0, 0, 0, 0, static_cast<uint8_t>(byte + 1)}};
    const Cidr own{Ip::from_v4(std::array<uint8_t, 4>{127, 1, 0, byte}.data()), 8};
    if (number != 0 && std::ranges::count(port.addresses, own.ip, &Cidr::ip) == 0)
      port.addresses.push_back(own);
  }
  return {.number = number, .port = std::move(port)};
}

void check_apart(const PortConfig& port, const PortConfig& other) {
  const auto refuse = [&](const std::string& what) {
    throw UsageError(port.origin,
                     fmt::format("{} and {} would both have {}", other.device, port.device, what));
  };
  if (port.device == other.device)
    throw UsageError(port.origin, "two devices would be named " + port.device);
  const PortKind kind = port.options.kind;
  const bool same_wire = kind == other.options.kind && port.options.name == other.options.name;
  if (same_wire && kind == PortKind::pci) refuse("the NIC " + port.options.name);
  if (port.shares_interface() && other.shares_interface() && (port.is_udp() || other.is_udp()) &&
      port.options.name == other.options.name)
    refuse("UDP port 4791 on " + port.options.name);
  if (same_wire && kind == PortKind::iface && !can_share(port, other)) {
    refuse("the interface " + port.options.name +
           ". To share it, each [[port]] needs a mac and an ip of its own");
  }
  if (port.pci_address == other.pci_address) refuse("the PCI address " + port.pci_address);
  if (!same_wire || kind == PortKind::vdev || kind == PortKind::link) return;
  if (port.options.mac == other.options.mac) refuse("the MAC address " + port.options.mac->text());
  if (shares_an_address(port, other)) refuse("one IP address, on one network");
}

std::vector<DeviceConfig> devices_for(std::vector<PortConfig> ports) {
  if (ports.empty()) ports.emplace_back();
  std::vector<DeviceConfig> devices;
  for (PortConfig& port : ports) {
    DeviceConfig device = device_with(static_cast<unsigned>(devices.size()), std::move(port));
    for (const DeviceConfig& other : devices) check_apart(device.port, other.port);
    devices.push_back(std::move(device));
  }
  return devices;
}

}  // namespace uroce::emulator
