#include "emulator/config/config.hpp"

#include <grp.h>

#include <map>

#include "common/values.hpp"
#include "emulator/config/links.hpp"
#include "emulator/config/ports.hpp"
#include "emulator/config/unique.hpp"
#include "nic/qp_directory.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

Section::Keys with_target_keys(Section::Keys keys) {
  keys.insert(keys.end(), {"name", "pd", "mr", "access", "max_dest_rd_atomic", "min_rnr_timer",
                           "recv", "psn_check", "on_error", "device"});
  return keys;
}

Section::Keys fault_keys() {
  Section::Keys keys{"action"};
  for (const nic::FaultField& field : nic::fault_fields()) keys.emplace_back(field.name);
  return keys;
}

Section::Forms forms() {
  return {
      {"daemon",
       1,
       {"lcores", "poll", "group", "metrics", "crc", "word_copy", "late_arming", "relisten_grace",
        "time_scale"}},
      port_form(),
      switch_form(),
      {"neighbour", 4096, {"ip", "mac", "device"}},
      {"mr",
       limits::static_regions,
       {"name", "size", "addr", "rkey", "access", "file", "pd", "device"}},
      {"qp", limits::static_qps,
       with_target_keys(
           {"type", "qpn", "peer_ip", "peer_qpn", "psn", "mtu", "qkey", "metadata_dir"})},
      {"listen", 1024, with_target_keys({"ip", "port", "max_connections", "reclaim_after"})},
      {"fault", limits::faults, fault_keys()},
  };
}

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
                      .busy_poll = section.choice("poll", {"auto", "busy"}) == 1,
                      .time_scale = number_or(section, "time_scale", 1, limits::time_scale, 1U)};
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
  daemon.crc_by_table = section.choice("crc", {"auto", "table"}) == 1;
  if (section.has("word_copy")) {
    daemon.word_copy = section.choice("word_copy", {"file", "call"}) == 0 ? mr::WordCopy::file
                                                                          : mr::WordCopy::call;
  }
  daemon.late_arming =
      static_cast<LateArming>(section.choice("late_arming", {"auto", "event", "none"}));
  if (const auto text = section.scalar("relisten_grace")) {
    // A peer asks again after that.
    daemon.relisten_grace =
        *text == "0" ? Duration{} : parse_duration(*text, std::chrono::seconds(1));
    if (!daemon.relisten_grace) {
      section.fail("relisten_grace",
                   "relisten_grace is \"" + excerpt(*text) +
                       "\", but must be 0, or a time of up to 1s such as \"500ms\"");
    }
  }
  return daemon;
}

// The tables of a file, each with the device that it is for.
class DeviceReader {
 public:
  explicit DeviceReader(std::vector<DeviceConfig>& devices) : devices_(devices) {
    for (const DeviceConfig& device : devices) all.push_back(&device);
  }

  DeviceConfig& of(const Section& section) const {
    const std::string name = section.text("device").value_or(devices_.front().port.device);
    const auto found =
        std::ranges::find(devices_, name, [](const DeviceConfig& one) { return one.port.device; });
    if (found == devices_.end()) section.fail("device", no_such_device(name, all));
    return *found;
  }

  DeviceConfigs all;

 private:
  std::vector<DeviceConfig>& devices_;
};

void read_regions(const Section& file, const DeviceReader& devices) {
  Unique<std::string> names;
  Unique<std::pair<unsigned, Rkey>> keys;
  for (const Section& section : file.sections("mr")) {
    DeviceConfig& device = devices.of(section);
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
      keys.claim(section, "rkey", {device.number, *region.rkey});
    }
    device.regions.push_back(std::move(region));
  }
}

// Reads the keys that [[qp]] and [[listen]] share.
class TargetReader {
 public:
  explicit TargetReader(const std::vector<DeviceConfig>& devices) {
    for (const DeviceConfig& device : devices) {
      for (const RegionConfig& region : device.regions) regions_[region.name] = {&device, &region};
    }
  }

  void read(const Section& section, const DeviceConfig& device, bool needs_region,
            TargetConfig& target) {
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
      if (device.regions.empty() && !regions_.empty())
        section.fail("", "its device, " + device.port.device +
                             ", has no region. Give this and an [[mr]] the same device");
      if (device.regions.size() != 1)
        section.fail("", "say which region this is for, with mr = \"name\"");
      target.region = device.regions.front().name;
    }
    if (!target.region.empty() && !regions_.contains(target.region)) {
      Section::Keys names;
      for (const auto& [name, region] : regions_) names.push_back('"' + name + '"');
      section.fail("mr", "mr is \"" + target.region + "\", but no [[mr]] has that name" +
                             (names.empty() ? "" : ". The names are: " + excerpt(joined(names))));
    }
    if (const DeviceConfig* home =
            target.region.empty() ? &device : regions_.at(target.region).first;
        home != &device) {
      section.fail("mr", "the region \"" + target.region + "\" is on " + home->port.device +
                             ", and this is on " + device.port.device +
                             ". Give both the same device");
    }
  }

  const std::string& pd_of(const std::string& region) const {
    return regions_.at(region).second->pd;
  }

 private:
  std::map<std::string, std::pair<const DeviceConfig*, const RegionConfig*>> regions_;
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
    qp.peer = section.parsed<Cidr>("peer_ip", *peer, Section::an_ip).ip;
  qp.leniency.any_peer = qp.peer.is_unspecified();
  qp.leniency.reply_to_sender = true;
}

void read_qps(const Section& file, const DeviceReader& devices, TargetReader& targets) {
  const auto sections = file.sections("qp");
  // QP 0 and 1 are for management, and the last number is for multicast.
  const auto qpn_in = [](const Section& section) {
    return Qpn{number_or(section, "qpn", 2, mask24 - 1, 0U)};
  };
  Unique<std::pair<unsigned, Qpn>> pinned;
  for (const Section& section : sections) {
    if (section.has("qpn"))
      pinned.claim(section, "qpn", {devices.of(section).number, qpn_in(section)});
  }
  Unique<fs::path> folders;
  std::vector<uint32_t> next(devices.all.size(), nic::QpDirectory::first_chosen);
  for (const Section& section : sections) {
    DeviceConfig& device = devices.of(section);
    QpConfig& qp = device.qps.emplace_back();
    qp.qpn = qpn_in(section);
    while (raw(qp.qpn) == 0 || (!section.has("qpn") && pinned.contains({device.number, qp.qpn})))
      qp.qpn = Qpn{next[device.number]++};
    qp.metadata_dir = section.path("metadata_dir");
    if (!qp.metadata_dir.empty()) {
      folders.claim(section, "metadata_dir", (qp.metadata_dir / "").lexically_normal());
    }
    targets.read(section, device, !qp.metadata_dir.empty(), qp);
    if (!qp.metadata_dir.empty()) qp.origin = section.origin("metadata_dir");
    read_qp_wire(section, qp);
  }
}

void read_listeners(const Section& file, const DeviceReader& devices, TargetReader& targets) {
  for (const Section& section : file.sections("listen")) {
    DeviceConfig& device = devices.of(section);
    ListenerConfig listener;
    targets.read(section, device, true, listener);
    if (!section.has("pd")) listener.pd = targets.pd_of(listener.region);
    section.require("port");
    listener.origin = section.origin("port");
    listener.port = number_or<uint16_t>(section, "port", 1, UINT16_MAX, 0);
    listener.max_connections = number_or(section, "max_connections", 1, limits::static_qps, 1024U);
    listener.reclaim_after =
        section.duration_or_never("reclaim_after").value_or(listener.reclaim_after);
    if (const auto text = section.text("ip")) {
      const Ip ip = section.parsed<Cidr>("ip", *text, Section::an_ip).ip;
      if (!ip.is_unspecified()) listener.ip = ip;
    }
    for (const ListenerConfig& other : device.listeners) {
      if (other.port == listener.port && (!other.ip || !listener.ip || other.ip == listener.ip)) {
        section.fail("port", "duplicate port: it is already used at " + other.origin);
      }
    }
    device.listeners.push_back(std::move(listener));
  }
}

void read_neighbours(const Section& file, const DeviceReader& devices) {
  Unique<std::pair<unsigned, Ip>> addresses;
  for (const Section& section : file.sections("neighbour")) {
    DeviceConfig& device = devices.of(section);
    section.require("ip");
    section.require("mac");
    device.neighbours.push_back({section.parsed<Ip>("ip", *section.text("ip"), Section::an_ip),
                                 section.parsed<Mac>("mac", *section.text("mac"), Section::a_mac)});
    addresses.claim(section, "ip", {device.number, device.neighbours.back().ip});
  }
}

std::vector<nic::FaultSpec> read_faults(const Section& file, const DeviceConfigs& devices) {
  const Section::Keys keys = fault_keys();
  std::vector<nic::FaultSpec> faults;
  for (const Section& section : file.sections("fault")) {
    nic::FaultFields fields;
    for (const std::string& key : keys) {
      if (section.has(key))
        fields[key] = section.is_list(key) ? joined(*section.list(key)) : *section.scalar(key);
    }
    try {
      nic::FaultSpec& fault = faults.emplace_back(parse_fault(fields, devices));
      if (!fault.device && devices.size() > 1)
        fault.fields["device"] = devices.front()->port.device;
      fault.device = fault.device.value_or(0);
    } catch (const nic::BadFaultField& error) {
      section.fail(error.field, error.what());
    }
  }
  return faults;
}

}  // namespace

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

Config read_config(const fs::path& path, const AdjustPorts& adjust) {
  Config config;
  std::vector<PortConfig> ports;
  const auto file = path.empty() ? std::nullopt : std::optional(Section::read_file(path, forms()));
  if (file) {
    for (const Section& section : file->sections("daemon")) config.daemon = read_daemon(section);
    for (const Section& section : file->sections("port")) ports.push_back(read_port(section));
    for (const Section& section : file->sections("switch")) {
      config.fabric = read_switch(section);
      config.fabric_origin = section.origin();
    }
  }
  if (ports.size() == 1) {
    config.daemon.recovery = ports.front().recovery;
    config.daemon.congestion = ports.front().congestion;
  }
  adjust(ports);
  config.devices = devices_for(std::move(ports));
  if (!file) return config;

  const DeviceReader devices(config.devices);
  read_neighbours(*file, devices);
  read_regions(*file, devices);
  TargetReader targets(config.devices);
  read_qps(*file, devices, targets);
  read_listeners(*file, devices, targets);
  config.faults = read_faults(*file, devices.all);
  return config;
}

}  // namespace uroce::emulator
