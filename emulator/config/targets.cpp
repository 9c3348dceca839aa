#include "emulator/config/targets.hpp"

#include "common/values.hpp"
#include "emulator/config/unique.hpp"
#include "nic/qp_directory.hpp"
#include "qp/static_keys.hpp"

namespace uroce::emulator {
namespace {

Section::Keys with_target_keys(Section::Keys keys) {
  keys.insert(keys.end(), {"name", "pd", "mr", "device"});
  keys.insert(keys.end(), qp::responder_keys.begin(), qp::responder_keys.end());
  return keys;
}

std::string read_name(const Section& section, Unique<std::string>& names) {
  section.require("name");
  std::string name = *section.text("name");
  names.claim(section, "name", name);
  return name;
}

RegionConfig read_region(const Section& section, Unique<std::string>& names) {
  RegionConfig region{.origin = section.origin("size"),
                      .file_origin = section.origin("file"),
                      .name = read_name(section, names),
                      .pd = section.text("pd").value_or(""),
                      .address = section.number("addr", 0, UINT64_MAX),
                      .access = qp::read_access(section),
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
  if (const auto rkey = section.number("rkey", 0, UINT32_MAX))
    region.rkey = Rkey{static_cast<uint32_t>(*rkey)};
  return region;
}

void read_regions(const Section& file, const DeviceReader& devices) {
  Unique<std::string> names;
  Unique<std::pair<unsigned, Rkey>> keys;
  for (const Section& section : file.sections("mr")) {
    DeviceConfig& device = devices.of(section);
    const RegionConfig& region = device.regions.emplace_back(read_region(section, names));
    if (region.rkey) keys.claim(section, "rkey", {device.number, *region.rkey});
  }
}

// Reads the keys that [[qp]] and [[listen]] share.
class TargetReader {
 public:
  explicit TargetReader(const DeviceConfigs& devices) {
    for (const DeviceConfig* device : devices) {
      for (const RegionConfig& region : device->regions) regions_[region.name] = {device, &region};
    }
  }

  void read(const Section& section, const DeviceConfig& device, bool needs_region,
            const Section::Keys& ways_to_receive, TargetConfig& target) {
    target.origin = section.origin();
    target.name = read_name(section, names_);
    target.pd = section.text("pd").value_or("");
    qp::read_responder_keys(section, ways_to_receive, target);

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

// QP 0 and 1 are for management, and the last number is for multicast.
Qpn qpn_in(const Section& section) { return Qpn{section.number_or("qpn", 2, mask24 - 1, 0U)}; }

std::filesystem::path folder_of(const QpConfig& qp) {
  return (qp.metadata_dir / "").lexically_normal();
}

QpConfig read_qp(const Section& section, const DeviceConfig& device, TargetReader& targets,
                 Qpn qpn) {
  static const Section::Keys keys = qp_form().keys;
  QpConfig qp;
  qp.qpn = qpn;
  qp.metadata_dir = section.path("metadata_dir");
  targets.read(section, device, !qp.metadata_dir.empty(), {"sink", "none", "keep"}, qp);
  if (const auto peer = section.text("peer_ip"))
    qp.peer = section.parsed<Cidr>("peer_ip", *peer, Section::an_ip).ip;
  qp::read_connection_keys(section, 14, qp);
  qp.can_post = !qp.peer.is_unspecified() && section.has("peer_qpn");
  qp.fields = section.fields(keys);
  if (qp.attributes.access == 0) qp.fields["access"] = "none";
  if (!qp.metadata_dir.empty()) {
    qp.origin = section.origin("metadata_dir");
    qp.fields["metadata_dir"] = qp.metadata_dir;
    qp.fields["mr"] = qp.region;
  }
  return qp;
}

void read_qps(const Section& file, const DeviceReader& devices, TargetReader& targets) {
  const auto sections = file.sections("qp");
  Unique<std::pair<unsigned, Qpn>> pinned;
  for (const Section& section : sections) {
    if (section.has("qpn"))
      pinned.claim(section, "qpn", {devices.of(section).number, qpn_in(section)});
  }
  Unique<std::filesystem::path> folders;
  std::vector<uint32_t> next(devices.all.size(), nic::QpDirectory::first_chosen);
  for (const Section& section : sections) {
    DeviceConfig& device = devices.of(section);
    Qpn qpn = qpn_in(section);
    while (raw(qpn) == 0 || (!section.has("qpn") && pinned.contains({device.number, qpn})))
      qpn = Qpn{next[device.number]++};
    const QpConfig& qp = device.qps.emplace_back(read_qp(section, device, targets, qpn));
    if (!qp.metadata_dir.empty()) folders.claim(section, "metadata_dir", folder_of(qp));
  }
}

void read_listeners(const Section& file, const DeviceReader& devices, TargetReader& targets) {
  for (const Section& section : file.sections("listen")) {
    DeviceConfig& device = devices.of(section);
    ListenerConfig listener;
    targets.read(section, device, true, {"sink", "none"}, listener);
    if (!section.has("pd")) listener.pd = targets.pd_of(listener.region);
    section.require("port");
    listener.origin = section.origin("port");
    listener.port = section.number_or<uint16_t>("port", 1, UINT16_MAX, 0);
    listener.max_connections = section.number_or("max_connections", 1, limits::static_qps, 1024U);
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

void check_room(const Section& section, const Section::Form& form, size_t count) {
  if (count >= form.most) {
    section.fail("", "there are " + std::to_string(form.most) + " [[" + form.name +
                         "]] already, which is the limit");
  }
}

}  // namespace

DeviceReader::DeviceReader(std::vector<DeviceConfig>& devices) : devices_(devices) {
  for (const DeviceConfig& device : devices) all.push_back(&device);
}

DeviceConfig& DeviceReader::of(const Section& section) const {
  const std::string name = section.text("device").value_or(devices_.front().port.device);
  const auto found =
      std::ranges::find(devices_, name, [](const DeviceConfig& one) { return one.port.device; });
  if (found == devices_.end()) section.fail("device", no_such_device(name, all));
  return *found;
}

Section::Form region_form() {
  return {"mr",
          limits::static_regions,
          {"name", "size", "addr", "rkey", "access", "file", "pd", "device"}};
}

Section::Form qp_form() {
  Section::Keys keys = qp::connection_keys;
  keys.emplace_back("metadata_dir");
  return {"qp", limits::static_qps, with_target_keys(keys)};
}

Section::Form listener_form() {
  return {"listen", 1024, with_target_keys({"ip", "port", "max_connections", "reclaim_after"})};
}

void read_targets(const Section& file, const DeviceReader& devices) {
  read_regions(file, devices);
  TargetReader targets(devices.all);
  read_qps(file, devices, targets);
  read_listeners(file, devices, targets);
}

RegionConfig read_late_region(const LateTable& table, const DeviceConfigs& devices) {
  const Section section =
      Section::of_fields(table.fields, region_form(), table.origin, table.folder);
  Unique<std::string> names;
  RegionConfig region = read_region(section, names);
  size_t count = 0;
  for (const DeviceConfig* other : devices) {
    count += other->regions.size();
    if (std::ranges::count(other->regions, region.name, &RegionConfig::name) != 0)
      section.fail("name", "a region is named \"" + region.name + "\" already");
  }
  check_room(section, region_form(), count);
  return region;
}

QpConfig read_late_qp(const LateTable& table, const DeviceConfig& device,
                      const DeviceConfigs& devices, const QpConfig* replaced) {
  // A key with no value has its default, but must still be a known one.
  Fields fields = table.fields;
  Section::of_fields(fields, qp_form(), table.origin, table.folder);
  std::erase_if(fields, [](const auto& field) { return field.second.empty(); });
  const Section section = Section::of_fields(fields, qp_form(), table.origin, table.folder);
  TargetReader targets(devices);
  QpConfig qp =
      read_qp(section, device, targets, replaced != nullptr ? replaced->qpn : qpn_in(section));
  size_t count = 0;
  const auto check_name = [&](const TargetConfig& other) {
    if (other.name == qp.name)
      section.fail("name", "a QP or a listener is named \"" + qp.name + "\" already");
  };
  for (const DeviceConfig* home : devices) {
    std::ranges::for_each(home->listeners, check_name);
    for (const QpConfig& other : home->qps) {
      if (&other == replaced) continue;
      ++count;
      check_name(other);
      if (!qp.metadata_dir.empty() && folder_of(other) == folder_of(qp))
        section.fail("metadata_dir", "the QP \"" + other.name + "\" has that metadata_dir");
    }
  }
  check_room(section, qp_form(), count);
  return qp;
}

}  // namespace uroce::emulator
