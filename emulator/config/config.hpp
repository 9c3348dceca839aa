// The daemon's settings, checked. docs/config.md describes the keys.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

#include "common/context_page.hpp"
#include "dpdk/port_options.hpp"
#include "emulator/config/metrics_address.hpp"
#include "mr/word_copy.hpp"
#include "nic/faults/rule.hpp"
#include "nic/port_state.hpp"
#include "nic/switch_settings.hpp"
#include "qp/queue_pair.hpp"
#include "transport/tuning.hpp"

namespace uroce::emulator {

// Bad usage or a bad config: exit status 2.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
  // `origin` is "file:line", or the flag that gave the value.
  UsageError(const std::string& origin, const std::string& cause)
      : std::invalid_argument(origin + ": " + cause) {}
};

// The keys of a table, with their values as text.
using Fields = std::map<std::string, std::string>;

struct PortConfig {
  bool is_on_switch() const { return options.kind == dpdk::PortKind::loopback; }
  bool is_udp() const { return options.kind == dpdk::PortKind::udp; }
  // The kernel goes on using the interface.
  bool shares_interface() const { return options.kind == dpdk::PortKind::iface || is_udp(); }

  std::string origin;
  dpdk::PortOptions options{};
  std::string device{};
  std::vector<Cidr> addresses{};  // Empty: the interface's.
  std::vector<Ip> gateways{};
  uint32_t vlan = wire::untagged;
  uint16_t pkey = wire::default_pkey;
  nic::IcrcPolicy icrc = nic::IcrcPolicy::check;
  std::string pci_address{};  // These two are what sysfs shows.
  std::optional<int> numa_node{};
  uint64_t rate = 0;  // The most bits that it sends in a second. 0 is no limit.
  std::optional<transport::RecoveryMode> recovery{};  // With none, the daemon's.
  std::optional<transport::CongestionMode> congestion{};
};

struct RegionConfig {
  std::string origin;  // Of its size.
  std::string file_origin;
  std::string name;
  std::string pd;
  uint64_t size = 0;
  std::optional<uint64_t> address;
  std::optional<Rkey> rkey;
  Access access = rights::remote;
  std::filesystem::path file;
};

// What a static QP and the QPs of a static listener have in common.
struct TargetConfig {
  std::string origin;
  std::string name;
  std::string pd;
  std::string region;
  qp::Attributes attributes;
  qp::Leniency leniency;
};

struct QpConfig : TargetConfig {
  QpType type = QpType::rc;
  Qpn qpn{};
  Ip peer{};
  std::filesystem::path metadata_dir;
  bool can_post = false;  // It was told its peer's address and QP.
  uint8_t dscp = 0;
  uint32_t recv_depth = 0;  // The messages that it keeps for `uroce recv`, if any,
  uint32_t recv_size = 0;   // and the bytes that each may have.
  Fields fields;            // What all that was read from, for `uroce qp set`.
};

struct ListenerConfig : TargetConfig {
  std::optional<Ip> ip;
  uint16_t port = 0;
  uint32_t max_connections = 1024;
  Duration reclaim_after = std::chrono::minutes(10);  // Duration::max() is never.
};

struct DeviceConfig {
  unsigned number = 0;
  PortConfig port;
  std::vector<nic::Neighbour> neighbours{};
  std::vector<RegionConfig> regions{};
  std::vector<QpConfig> qps{};
  std::vector<ListenerConfig> listeners{};
};

struct DaemonConfig {
  unsigned lcores = 1;
  bool busy_poll = false;
  unsigned time_scale = 1;
  std::optional<gid_t> group;  // Its members are admitted, besides the daemon's user and root.
  std::optional<MetricsAddress> metrics{};
  bool crc_by_table = false;
  mr::WordCopy word_copy = mr::default_word_copy;
  LateArming late_arming = LateArming::automatic;
  std::optional<Duration> relisten_grace{};
  // Those of a lone [port], which devices that have no table follow.
  std::optional<transport::RecoveryMode> recovery{};
  std::optional<transport::CongestionMode> congestion{};
};

struct Config {
  size_t devices_on_switch() const {
    return std::ranges::count_if(devices, &PortConfig::is_on_switch, &DeviceConfig::port);
  }

  DaemonConfig daemon;
  nic::SwitchSettings fabric;
  std::string fabric_origin;          // Empty if there is no [switch].
  std::vector<DeviceConfig> devices;  // At least one, by number.
  std::vector<nic::FaultSpec> faults;
};

constexpr const char* device_name_form = "up to 63 letters, digits, '_' and '-'";
bool is_device_name(const std::string& name);
std::string default_device_name(unsigned number);
// The device of that number, with the defaults that follow from the number.
DeviceConfig device_with(unsigned number, PortConfig port);
// Throws UsageError if the two cannot be in one daemon.
void check_apart(const PortConfig& port, const PortConfig& other);

using DeviceConfigs = std::vector<const DeviceConfig*>;
// A clause such as `there is no device "x". The devices are: rxe0, rxe1`.
std::string no_such_device(const std::string& name, const DeviceConfigs& devices);
// A clause that says so, and how to bring it back.
std::string removed_device(const std::string& name);
// The static QP of that name, with its device; or two nulls.
std::pair<const DeviceConfig*, const QpConfig*> find_static_qp(const std::string& name,
                                                               const DeviceConfigs& devices);
// As FaultSpec::parse(), but it knows the names of devices and of static QPs.
nic::FaultSpec parse_fault(nic::FaultFields fields, const DeviceConfigs& devices);

// A table that comes while the daemon runs. These throw UsageError, also if it clashes with one of
// `devices`. A QP whose number is still to be chosen has 0.
struct LateTable {
  Fields fields;
  std::string origin;            // The command.
  std::filesystem::path folder;  // Relative paths start there.
};
RegionConfig read_late_region(const LateTable& table, const DeviceConfigs& devices);
QpConfig read_late_qp(const LateTable& table, const DeviceConfig& device,
                      const DeviceConfigs& devices, const QpConfig* replaced = nullptr);

// The port's addresses, from the config or from --ip.
std::vector<Cidr> parse_addresses(const std::vector<std::string>& texts, const std::string& origin);
// Flags change and add ports before the rest of the file refers to their devices.
using AdjustPorts = std::function<void(std::vector<PortConfig>&)>;
// An empty path is an empty file. Throws UsageError, with the file, the line and the cause. It
// changes no file.
Config read_config(const std::filesystem::path& path, const AdjustPorts& adjust);

}  // namespace uroce::emulator
