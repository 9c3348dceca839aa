// The daemon's settings, checked. docs/config.md describes the keys.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <vector>

#include "dpdk/port.hpp"
#include "emulator/config/metrics_address.hpp"
#include "emulator/faults/rule.hpp"
#include "nic/port_state.hpp"
#include "qp/queue_pair.hpp"

namespace uroce::emulator {

// Bad usage or a bad config: exit status 2.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
  // `origin` is "file:line", or the flag that gave the value.
  UsageError(const std::string& origin, const std::string& cause)
      : std::invalid_argument(origin + ": " + cause) {}
};

struct PortConfig {
  std::string origin;
  dpdk::PortOptions options;
  std::string device = "rxe0";
  std::vector<Cidr> addresses;  // Empty: the interface's.
  std::vector<Ip> gateways;
  uint32_t vlan = wire::untagged;
  IcrcPolicy icrc = IcrcPolicy::check;
};

struct NeighbourConfig {
  Ip ip;
  Mac mac;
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
};

struct ListenerConfig : TargetConfig {
  std::optional<Ip> ip;
  uint16_t port = 0;
  uint32_t max_connections = 1024;
  Duration reclaim_after = std::chrono::minutes(10);  // Duration::max() is never.
};

struct DaemonConfig {
  unsigned lcores = 1;
  bool busy_poll = false;
  std::optional<gid_t> group;  // Its members are admitted, besides the daemon's user and root.
  std::optional<MetricsAddress> metrics{};
};

struct Config {
  DaemonConfig daemon;
  PortConfig port;
  std::vector<NeighbourConfig> neighbours;
  std::vector<RegionConfig> regions;
  std::vector<QpConfig> qps;
  std::vector<ListenerConfig> listeners;
  std::vector<FaultSpec> faults;
};

// The port's addresses, from the config or from --ip.
std::vector<Cidr> parse_addresses(const std::vector<std::string>& texts, const std::string& origin);

// As FaultSpec::parse(), but a static QP may be given by its name.
FaultSpec parse_fault(FaultFields fields, const std::vector<QpConfig>& qps);

// Throws UsageError, with the file, the line and the cause. It changes no file.
Config read_config(const std::filesystem::path& path);

}  // namespace uroce::emulator
