#include "emulator/config/config.hpp"

#include <grp.h>

#include <map>

#include "common/values.hpp"
#include "emulator/config/section.hpp"
#include "nic/qp_directory.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

constexpr const char* an_ip = "an IP address";
constexpr const char* a_mac = "a MAC address such as 02:00:00:00:00:01";

Section::Keys with_target_keys(Section::Keys keys) {
  keys.insert(keys.end(), {"name", "pd", "mr", "access", "max_dest_rd_atomic", "min_rnr_timer",
                           "recv", "psn_check", "on_error"});
  return keys;
}

Section::Keys fault_keys() {
  Section::Keys keys{"action"};
  for (const FaultField& field : fault_fields()) keys.emplace_back(field.name);
  return keys;
}

Section::Forms forms() {
  return {
      {"daemon", 1, {"lcores", "poll", "group", "metrics"}},
      {"port",
       1,
       {"iface", "vdev", "pci", "link", "ip", "gateway", "mac", "mtu", "vlan", "icrc", "device"}},
      {"neighbour", 4096, {"ip", "mac"}},
      {"mr", limits::static_regions, {"name", "size", "addr", "rkey", "access", "file", "pd"}},
      {"qp", limits::static_qps,
       with_target_keys(
           {"type", "qpn", "peer_ip", "peer_qpn", "psn", "mtu", "qkey", "metadata_dir"})},
      {"listen", 1024, with_target_keys({"ip", "port", "max_connections", "reclaim_after"})},
      {"fault", limits::faults, fault_keys()},
  };
}

// Remembers where each value was first used, to name that place when it comes again.
template <class Value>
class Unique {
 public:
  void claim(const Section& section, const std::string& key, const Value& value) {
    const auto [entry, is_new] = origins_.emplace(value, section.origin(key));
    if (!is_new) section.fail(key, "duplicate " + key + ": it is already used at " + entry->second);
  }
  bool contains(const Value& value) const { return origins_.contains(value); }

 private:
  std::map<Value, std::string> origins_;
};

template <class T>
T number_or(const Section& section, const std::string& key, uint64_t least, uint64_t most,
            T fallback) {
  return static_cast<T>(section.number(key, least, most).value_or(fallback));
}

std::string read_name(const Section& section, Unique<std::string>& names) {
  section.require("name");
  std::string name = *section.text("name");
  names.claim(section, "name", name);
  return name;
}

Access read_access(const Section& section) {
  const auto words = section.list("access");
  if (!words) return rights::remote;
  Access access = 0;
  for (const std::string& word : *words) {
    constexpr std::array known{rights::remote_write, rights::remote_read, rights::remote_atomic};
    const auto* right = std::ranges::find(known, lowered(word), rights::name);
    if (right == known.end())
      section.fail("access", "access has \"" + word + "\", but takes only write, read and atomic");
    access |= *right;
  }
  return access;
}

DaemonConfig read_daemon(const Section& section) {
  DaemonConfig daemon{.lcores = number_or(section, "lcores", 1, limits::lcores, 1U),
                      .busy_poll = section.choice("poll", {"auto", "busy"}) == 1};
  if (const auto name = section.scalar("group")) {
    if (const group* entry = getgrnam(name->c_str())) {
      daemon.group = entry->gr_gid;
    } else if (parse_number(*name)) {
      daemon.group = number_or<gid_t>(section, "group", 0, UINT32_MAX - 1, 0);
    } else {
      section.fail("group", "there is no group \"" + *name + "\"");
    }
  }
  if (const auto address = section.scalar("metrics"))
    daemon.metrics = section.parsed<MetricsAddress>("metrics", *address, MetricsAddress::form);
  return daemon;
}

PortConfig read_port(const Section& section) {
  using dpdk::PortKind;
  PortConfig port;
  for (const auto& [key, kind] : {std::pair{"iface", PortKind::iface},
                                  {"vdev", PortKind::vdev},
                                  {"pci", PortKind::pci},
                                  {"link", PortKind::link}}) {
    const auto name = section.text(key);
    if (!name) continue;
    if (!port.origin.empty()) section.fail(key, "give only one of iface, vdev, pci and link");
    port.origin = section.origin(key);
    port.options.kind = kind;
    port.options.name = *name;
  }
  port.addresses =
      parse_addresses(section.list("ip").value_or(Section::Keys{}), section.origin("ip"));
  for (const std::string& item : section.list("gateway").value_or(Section::Keys{})) {
    port.gateways.push_back(section.parsed<Ip>("gateway", item, an_ip));
  }
  if (const auto mac = section.text("mac")) {
    port.options.mac = section.parsed<Mac>("mac", *mac, a_mac);
  }
  if (section.has("mtu")) port.options.mtu = number_or(section, "mtu", 340, 9216, 0U);
  port.vlan = number_or(section, "vlan", 0, 4094, wire::untagged);
  port.icrc = static_cast<IcrcPolicy>(section.choice("icrc", {"check", "warn", "ignore"}));
  port.device = section.text("device").value_or(port.device);
  const auto is_plain = [](uint8_t letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (port.device.size() > 63 || !std::ranges::all_of(port.device, is_plain)) {
    section.fail("device", "device must be up to 63 letters, digits, '_' and '-'");
  }
  return port;
}

std::vector<RegionConfig> read_regions(const Section& file) {
  std::vector<RegionConfig> regions;
  Unique<std::string> names;
  Unique<Rkey> keys;
  for (const Section& section : file.sections("mr")) {
    RegionConfig region{.origin = section.origin("size"),
                        .file_origin = section.origin("file"),
                        .name = read_name(section, names),
                        .pd = section.text("pd").value_or(""),
                        .address = section.number("addr", 0, UINT64_MAX),
                        .access = read_access(section),
                        .file = section.path("file")};
    section.require("size");
    region.size = *section.size("size", limits::static_region_bytes);
    if (region.address && *region.address % 8 != 0) {
      section.fail("addr",
                   "addr must be a multiple of 8, so that aligned atomics are aligned in memory");
    }
    if (region.address && region.size - 1 > UINT64_MAX - *region.address) {
      section.fail("addr", "the region would reach past the end of the 64-bit address space");
    }
    if (const auto rkey = section.number("rkey", 0, UINT32_MAX)) {
      region.rkey = Rkey{static_cast<uint32_t>(*rkey)};
      keys.claim(section, "rkey", *region.rkey);
    }
    regions.push_back(std::move(region));
  }
  return regions;
}

// Reads the keys that [[qp]] and [[listen]] share.
class TargetReader {
 public:
  explicit TargetReader(const std::vector<RegionConfig>& regions) {
    for (const RegionConfig& region : regions) regions_.emplace(region.name, &region);
  }

  void read(const Section& section, bool needs_region, TargetConfig& target) {
    target.origin = section.origin();
    target.name = read_name(section, names_);
    target.pd = section.text("pd").value_or("");
    target.attributes = {.access = read_access(section),
                         .min_rnr_timer = number_or<uint8_t>(section, "min_rnr_timer", 0, 31, 12),
                         .max_dest_rd_atomic = number_or<uint8_t>(section, "max_dest_rd_atomic", 0,
                                                                  limits::rd_atomic, 16)};
    target.leniency = {.sink = section.choice("recv", {"sink", "none"}) == 0,
                       .resync = section.choice("psn_check", {"strict", "resync"}) == 1,
                       .continue_on_error = section.choice("on_error", {"halt", "continue"}) == 1};

    target.region = section.text("mr").value_or("");
    if (target.region.empty() && needs_region) {
      if (regions_.size() != 1)
        section.fail("", "say which region this is for, with mr = \"name\"");
      target.region = regions_.begin()->first;
    }
    if (!target.region.empty() && !regions_.contains(target.region)) {
      Section::Keys names;
      for (const auto& [name, region] : regions_) names.push_back('"' + name + '"');
      section.fail("mr", "mr is \"" + target.region + "\", but no [[mr]] has that name" +
                             (names.empty() ? "" : ". The names are: " + excerpt(joined(names))));
    }
  }

  const std::string& pd_of(const std::string& region) const { return regions_.at(region)->pd; }

 private:
  std::map<std::string, const RegionConfig*> regions_;
  Unique<std::string> names_;
};

void read_qp_wire(const Section& section, QpConfig& qp) {
  constexpr std::array types{QpType::rc, QpType::uc, QpType::ud};
  qp.type = types[section.choice("type", {"rc", "uc", "ud"})];
  qp::Attributes& attributes = qp.attributes;
  attributes.dest_qpn = Qpn{number_or(section, "peer_qpn", 0, mask24, raw(qp.qpn))};
  attributes.rq_psn = Psn(number_or(section, "psn", 0, mask24, 0U));
  attributes.qkey = number_or(section, "qkey", 0, UINT32_MAX, 0x11111111U);
  const uint64_t mtu = section.size("mtu", UINT32_MAX).value_or(1024);
  if (mtu < 256 || mtu > limits::mtu || !std::has_single_bit(mtu)) {
    section.fail("mtu",
                 "mtu is " + std::to_string(mtu) + ", but must be 256, 512, 1024, 2048 or 4096");
  }
  attributes.mtu = static_cast<uint32_t>(mtu);
  if (const auto peer = section.text("peer_ip"))
    qp.peer = section.parsed<Cidr>("peer_ip", *peer, an_ip).ip;
  qp.leniency.any_peer = qp.peer.is_unspecified();
  qp.leniency.reply_to_sender = true;
}

std::vector<QpConfig> read_qps(const Section& file, TargetReader& targets) {
  const auto sections = file.sections("qp");
  std::vector<QpConfig> qps(sections.size());
  // QP 0 and 1 are for management, and the last number is for multicast.
  Unique<Qpn> pinned;
  for (size_t i = 0; i < sections.size(); ++i) {
    qps[i].qpn = Qpn{number_or(sections[i], "qpn", 2, mask24 - 1, 0U)};
    if (sections[i].has("qpn")) pinned.claim(sections[i], "qpn", qps[i].qpn);
  }
  Unique<fs::path> folders;
  uint32_t next = QpDirectory::first_chosen;
  for (size_t i = 0; i < sections.size(); ++i) {
    const Section& section = sections[i];
    QpConfig& qp = qps[i];
    while (raw(qp.qpn) == 0 || (!section.has("qpn") && pinned.contains(qp.qpn)))
      qp.qpn = Qpn{next++};
    qp.metadata_dir = section.path("metadata_dir");
    if (!qp.metadata_dir.empty()) {
      folders.claim(section, "metadata_dir", (qp.metadata_dir / "").lexically_normal());
    }
    targets.read(section, !qp.metadata_dir.empty(), qp);
    if (!qp.metadata_dir.empty()) qp.origin = section.origin("metadata_dir");
    read_qp_wire(section, qp);
  }
  return qps;
}

std::vector<ListenerConfig> read_listeners(const Section& file, TargetReader& targets) {
  std::vector<ListenerConfig> listeners;
  for (const Section& section : file.sections("listen")) {
    ListenerConfig listener;
    targets.read(section, true, listener);
    if (!section.has("pd")) listener.pd = targets.pd_of(listener.region);
    section.require("port");
    listener.origin = section.origin("port");
    listener.port = number_or<uint16_t>(section, "port", 1, UINT16_MAX, 0);
    listener.max_connections = number_or(section, "max_connections", 1, limits::static_qps, 1024U);
    listener.reclaim_after =
        section.duration_or_never("reclaim_after").value_or(listener.reclaim_after);
    if (const auto text = section.text("ip")) {
      const Ip ip = section.parsed<Cidr>("ip", *text, an_ip).ip;
      if (!ip.is_unspecified()) listener.ip = ip;
    }
    for (const ListenerConfig& other : listeners) {
      if (other.port == listener.port && (!other.ip || !listener.ip || other.ip == listener.ip)) {
        section.fail("port", "duplicate port: it is already used at " + other.origin);
      }
    }
    listeners.push_back(std::move(listener));
  }
  return listeners;
}

std::vector<NeighbourConfig> read_neighbours(const Section& file) {
  std::vector<NeighbourConfig> neighbours;
  Unique<Ip> addresses;
  for (const Section& section : file.sections("neighbour")) {
    section.require("ip");
    section.require("mac");
    neighbours.push_back({section.parsed<Ip>("ip", *section.text("ip"), an_ip),
                          section.parsed<Mac>("mac", *section.text("mac"), a_mac)});
    addresses.claim(section, "ip", neighbours.back().ip);
  }
  return neighbours;
}

std::vector<FaultSpec> read_faults(const Section& file, const std::vector<QpConfig>& qps) {
  const Section::Keys keys = fault_keys();
  std::vector<FaultSpec> faults;
  for (const Section& section : file.sections("fault")) {
    FaultFields fields;
    for (const std::string& key : keys) {
      if (section.has(key))
        fields[key] = section.is_list(key) ? joined(*section.list(key)) : *section.scalar(key);
    }
    try {
      faults.push_back(parse_fault(fields, qps));
    } catch (const BadFaultField& error) {
      section.fail(error.field, error.what());
    }
  }
  return faults;
}

}  // namespace

FaultSpec parse_fault(FaultFields fields, const std::vector<QpConfig>& qps) {
  if (const auto qp = fields.find("qp"); qp != fields.end()) {
    const auto named = std::ranges::find(qps, qp->second, &QpConfig::name);
    if (named != qps.end()) qp->second = std::to_string(raw(named->qpn));
  }
  return FaultSpec::parse(fields);
}

std::vector<Cidr> parse_addresses(const std::vector<std::string>& texts,
                                  const std::string& origin) {
  constexpr size_t most = limits::gids - 4;  // Link-local, two for loopback, and a free one.
  if (texts.size() > most)
    throw UsageError(origin, "too many addresses: the limit is " + std::to_string(most));
  std::vector<Cidr> addresses;
  for (const std::string& text : texts) {
    const auto cidr = Cidr::parse(text);
    if (!cidr || cidr->ip.is_multicast() || cidr->ip.is_unspecified()) {
      throw UsageError(origin,
                       "\"" + text + "\" is not a host's IP address, such as 192.168.3.3/24");
    }
    addresses.push_back(*cidr);
  }
  return addresses;
}

Config read_config(const fs::path& path) {
  const Section file = Section::read_file(path, forms());
  Config config;
  for (const Section& section : file.sections("daemon")) {
    config.daemon = read_daemon(section);
  }
  for (const Section& section : file.sections("port")) {
    config.port = read_port(section);
  }
  config.neighbours = read_neighbours(file);
  config.regions = read_regions(file);
  TargetReader targets(config.regions);
  config.qps = read_qps(file, targets);
  config.listeners = read_listeners(file, targets);
  config.faults = read_faults(file, config.qps);
  return config;
}

}  // namespace uroce::emulator
