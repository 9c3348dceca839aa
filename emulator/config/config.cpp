#include "emulator/config/config.hpp"

#include <grp.h>

#include "common/values.hpp"
#include "emulator/config/links.hpp"
#include "emulator/config/ports.hpp"
#include "emulator/config/targets.hpp"
#include "emulator/config/unique.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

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
      region_form(),
      qp_form(),
      listener_form(),
      {"fault", limits::faults, fault_keys()},
  };
}

DaemonConfig read_daemon(const Section& section) {
  DaemonConfig daemon{.lcores = section.number_or("lcores", 1, limits::lcores, 1U),
                      .busy_poll = section.choice("poll", {"auto", "busy"}) == 1,
                      .time_scale = section.number_or("time_scale", 1, limits::time_scale, 1U)};
  if (const auto name = section.scalar("group")) {
    if (const group* entry = getgrnam(name->c_str())) {
      daemon.group = entry->gr_gid;
    } else if (parse_number(*name)) {
      daemon.group = section.number_or<gid_t>("group", 0, UINT32_MAX - 1, 0);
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
    try {
      nic::FaultSpec& fault = faults.emplace_back(parse_fault(section.fields(keys), devices));
      if (!fault.device && devices.size() > 1)
        fault.fields["device"] = devices.front()->port.device;
      fault.device = fault.device.value_or(0);
    } catch (const BadField& error) {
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
  read_targets(*file, devices);
  config.faults = read_faults(*file, devices.all);
  return config;
}

}  // namespace uroce::emulator
