#include "embed/runner.hpp"

namespace uroce::embed {
namespace {

constexpr size_t most_incidents = 4096;

nic::PortState port_of(const Settings& settings) {
  nic::PortState port{.link_mtu = limits::link_mtu};
  const auto cidr = Cidr::parse(settings.text("ip"));
  if (!cidr || cidr->ip.is_multicast() || cidr->ip.is_unspecified())
    settings.must_be("ip", "a host's IP address, such as 10.0.0.1/24");
  port.gids.push_back({*cidr});
  const uint8_t* const tail = cidr->ip.v4();
  port.mac = port.kernel_mac =
      settings.has("mac") ? settings.mac("mac") : Mac{{2, 0, tail[0], tail[1], tail[2], tail[3]}};
  port.vlan = settings.number_or("vlan", 0, 4094, port.vlan);
  port.pkey = settings.number_or("pkey", 1, 0xffff, port.pkey);
  if (port.pkey == wire::full_member) settings.must_be("pkey", "one that names a partition");
  port.icrc = static_cast<nic::IcrcPolicy>(settings.choice("icrc", nic::icrc_policy_names()));
  return port;
}

// No peer here is ever off its core, and no program has to be woken.
transport::Tuning tuning_of(const Settings& settings) {
  return {.least_ack_timeout = Duration{},
          .longest_event_delay = Duration{},
          .congestion = static_cast<transport::CongestionMode>(
              settings.choice("congestion", transport::congestion_names()))};
}

uint64_t rate_of(const Settings& settings) {
  if (!settings.has("rate")) return 0;
  const auto rate = parse_rate(settings.text("rate"));
  if (!rate || rate->is_in_bytes || rate->bits < 1000 || rate->bits > 1'000'000'000'000)
    settings.must_be("rate", "a rate in bits, from 1kb/s to 1Tb/s");
  return rate->bits;
}

}  // namespace

Runner::Runner(const char* settings)
    : Runner(Settings(settings, {"ip", "mac", "gateway", "vlan", "pkey", "icrc", "rate",
                                 "congestion", "seed"})) {}

Runner::Runner(const Settings& settings)
    : seed_(settings.number_or<uint64_t>("seed", 0, UINT64_MAX, 1)),
      gateway_(settings.has("gateway") ? std::optional(settings.ip("gateway")) : std::nullopt),
      nic_({.host = *this,
            .agents_worker = agents_worker_,
            .workers = {&worker_},
            .wires = {&wire_},
            .port = port_of(settings),
            .guid = nic::scramble(seed_),
            .seed = static_cast<uint32_t>(nic::scramble(seed_)),
            .tuning = tuning_of(settings),
            .rate = rate_of(settings)}) {
  pipeline_.start_receiving();
}

transport::Engine& Runner::engine() {
  pipeline_.engine().begin(now_);
  return pipeline_.engine();
}

bool Runner::step() {
  bool worked = pipeline_.pass(now_) || pipeline_.has_mail();
  if (std::exchange(worker_.has_news_for_agents, false)) {
    agent().collect_incidents();
    agent().collect_frames(now_);
    worked = true;
  }
  if (agent_due_ <= now_) {
    agent_due_ = never;
    agent().expire(now_);
    worked = true;
  }
  for (const auto& task : std::exchange(tasks_, {})) {
    task(pipeline_);
    worked = true;
  }
  return worked;
}

void Runner::settle() {
  while (!fault_ends_.empty() && fault_ends_.begin()->first <= now_) {
    const uint32_t id = fault_ends_.extract(fault_ends_.begin()).mapped();
    std::erase_if(faults_, [id](const auto& rule) { return rule->id == id; });
    apply_faults();
  }
  // An idle pass may still set a timer for this very time.
  while (step() || (pipeline_.deadline() <= now_ && step())) {
  }
  settled_at_ = now_;
}

Time Runner::deadline() const {
  const Time next = std::min(pipeline_.deadline(), agent_due_);
  // What is overdue waits for room, which only the caller makes.
  return next > settled_at_ ? next : settled_at_ + std::chrono::microseconds(100);
}

void Runner::advance(Time to) {
  for (Time next = deadline(); next <= to; next = deadline()) {
    now_ = next;
    settle();
  }
  now_ = to;
}

void Runner::give_frame(Bytes frame) {
  if (wire_.arriving.size() == CallersWire::most_waiting)
    return report({{.reason = Reason::rx_overflow, .actual = 1}});
  wire_.arriving.emplace_back(frame.begin(), frame.end());
  settle();
}

std::optional<Buffer> Runner::take_frame() {
  if (wire_.leaving.empty()) return std::nullopt;
  Buffer frame = std::move(wire_.leaving.front());
  wire_.leaving.pop_front();
  if (pipeline_.is_held_up()) settle();
  return frame;
}

void Runner::add_neighbour(const char* text) {
  const Settings settings(text, {"ip", "mac"});
  const Ip ip = settings.ip("ip");
  neighbours_.insert_or_assign(ip, settings.mac("mac"));
}

std::optional<Mac> Runner::permanent_neighbour(const Ip& ip) {
  const auto found = neighbours_.find(ip);
  return found == neighbours_.end() ? std::nullopt : std::optional(found->second);
}

Ip Runner::hop_to(const Ip& destination) {
  const bool is_on_link = port().gids.front().cidr.contains(destination);
  return is_on_link ? destination : gateway_.value_or(destination);
}

void Runner::add_fault(const char* text) {
  const Settings settings(text, {"action", "direction", "qp", "opcode", "psn", "try", "skip",
                                 "count", "probability", "seed", "for", "delay", "nak"});
  // The other actions are about a daemon's ports and programs.
  const Settings::Words actions{"drop",    "duplicate", "delay", "reorder",
                                "corrupt", "ecn",       "rnr",   "nak"};
  if (!settings.has("action")) reject("a fault needs an action: {}", joined(actions));
  settings.choice("action", actions);
  if (faults_.size() == limits::faults) reject("there are {} faults already", limits::faults);

  const auto rule = std::make_shared<nic::FaultRule>();
  rule->spec = nic::FaultSpec::parse(settings.all(), nic::scramble(seed_) + faults_added_);
  rule->id = ++faults_added_;
  if (settings.has("for")) fault_ends_.emplace(now_ + rule->spec.lifetime, rule->id);
  faults_.push_back(rule);
  apply_faults();
}

void Runner::clear_faults() {
  faults_.clear();
  fault_ends_.clear();
  apply_faults();
}

void Runner::apply_faults() {
  worker_.faults.set(faults_);
  agents_worker_.faults.set(faults_);
}

void Runner::post(unsigned /*pipeline*/, std::function<void(nic::Pipeline&)> work) {
  tasks_.push_back(std::move(work));
}

// Nothing listens, so the CM rejects each request by itself.
void Runner::on_cm_activity() {
  while (!agent().take_cm_events().empty()) {
  }
}

void Runner::report(const Incident& incident) {
  agents_counts_[static_cast<size_t>(incident.refusal.reason)] += incident.count;
  if (describe(incident.refusal.reason).volume != Volume::counted) record(incident);
}

void Runner::record(const Incident& incident) {
  if (incidents_.size() == most_incidents) incidents_.pop_front();
  incidents_.push_back({now_, incident});
}

std::optional<Runner::Noted> Runner::take_incident() {
  if (incidents_.empty()) return std::nullopt;
  const Noted oldest = incidents_.front();
  incidents_.pop_front();
  return oldest;
}

uint64_t Runner::count(const std::string& name) {
  std::optional<uint64_t> found;
  nic::PortCounters::each([&](const char* counter, auto member) {
    if (name == counter) found = pipeline_.counters().*member;
  });
  transport::Counters::each([&](const char* counter, auto member) {
    if (name == counter) found = pipeline_.engine().totals().*member;
  });
  if (found) return *found;
  for (const ReasonInfo& info : all_reasons()) {
    const auto index = static_cast<size_t>(info.reason);
    if (name == info.id) return pipeline_.reasons()[index] + agents_counts_[index];
  }
  reject("\"{}\" is neither a total of `uroce stats` nor a reason's id", excerpt(name));
}

}  // namespace uroce::embed
