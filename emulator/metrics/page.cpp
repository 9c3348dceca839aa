#include "emulator/metrics/page.hpp"

#include <fmt/format.h>

#include "emulator/daemon/daemon.hpp"

namespace uroce::emulator {
namespace {

// Each has many series, which the control thread must format and Prometheus must keep.
constexpr size_t most_qps = 1000;

std::string label(const char* name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char letter : value) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + "\"";
}

class Page {
 public:
  void counter(std::string_view name, std::string_view help) {
    begin(fmt::format("{}_total", name), "counter", help);
  }
  void gauge(std::string_view name, std::string_view help) { begin(name, "gauge", help); }
  // Of the latest counter or gauge.
  void sample(uint64_t value, std::string_view labels = "") {
    text_ += labels.empty() ? fmt::format("{} {}\n", name_, value)
                            : fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }
  const std::string& text() const { return text_; }

 private:
  void begin(std::string_view name, const char* type, std::string_view help) {
    name_ = fmt::format("uroce_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  std::string name_;
  std::string text_;
};

// Only among several devices do the series tell them apart.
struct Source {
  std::string with(const std::string& more) const {
    return labels + (labels.empty() || more.empty() ? "" : ",") + more;
  }

  Device& device;
  const NicSnapshot& nic;
  std::string labels;
};
using Sources = std::vector<Source>;

void add_devices(Page& page, const Sources& sources) {
  page.gauge("info", "Always 1, with the device's name and the version.");
  for (const Source& source : sources) {
    if (source.device.is_present())
      page.sample(1, label("device", source.device.name()) + "," + label("version", UROCE_VERSION));
  }
  page.gauge("link_up", "1 while the port's link is up.");
  for (const Source& source : sources)
    page.sample(source.device.host().state().up ? 1 : 0, source.labels);
  page.gauge("clients", "Open verbs contexts.");
  for (const Source& source : sources)
    page.sample(source.device.clients().contexts().size(), source.labels);
}

void begin_lcore_counter(Page& page, const char* name) {
  page.counter(name, fmt::format("The counter {} of `uroce stats`, for each lcore.", name));
}

template <class Counters>
void add_lcores(Page& page, const Sources& sources, Counters PipelineSnapshot::*group) {
  Counters::each([&](const char* name, auto member) {
    begin_lcore_counter(page, name);
    for (const Source& source : sources) {
      for (size_t i = 0; i < source.nic.pipelines.size(); ++i)
        page.sample(source.nic.pipelines[i].*group.*member,
                    source.with(label("lcore", std::to_string(i))));
    }
  });
}

void add_sleeps(Page& page, const Snapshot& snapshot) {
  begin_lcore_counter(page, "sleeps");
  for (size_t i = 0; i < snapshot.sleeps.size(); ++i)
    page.sample(snapshot.sleeps[i], label("lcore", std::to_string(i)));
}

// `own` are the daemon's, which have no device.
void add_reasons(Page& page, const Sources& sources, const nic::ReasonCounts& own) {
  std::map<std::string, nic::ReasonCounts> by_labels{{"", own}};
  for (const Source& source : sources) {
    nic::ReasonCounts& counts = by_labels[source.labels];
    std::ranges::transform(counts, source.nic.reasons(), counts.begin(), std::plus{});
  }
  page.counter("reasons", "Refusals, drops and other incidents, as `uroce reasons` lists them.");
  for (const auto& [labels, counts] : by_labels) {
    for (const ReasonInfo& info : all_reasons()) {
      page.sample(counts[static_cast<size_t>(info.reason)],
                  labels + (labels.empty() ? "" : ",") + label("reason", info.id));
    }
  }
}

void add_qps(Page& page, const Sources& sources) {
  std::vector<std::pair<std::string, transport::Counters>> listed;
  size_t unlisted = 0;
  page.gauge("qps", "QPs in each state.");
  for (const Source& source : sources) {
    const std::vector<QpSnapshot> qps = source.nic.qps();
    for (const QpState state : {QpState::reset, QpState::init, QpState::rtr, QpState::rts,
                                QpState::sqd, QpState::sqe, QpState::error}) {
      page.sample(static_cast<uint64_t>(std::ranges::count(qps, state, &QpSnapshot::state)),
                  source.with(label("state", name(state))));
    }
    const size_t room = std::min(qps.size(), most_qps - listed.size());
    unlisted += qps.size() - room;
    for (const QpSnapshot& qp : std::span(qps).first(room)) {
      listed.emplace_back(source.with(label("qpn", fmt::format("{:#x}", raw(qp.qpn))) + "," +
                                      label("name", source.device.targets().name_of(qp.qpn))),
                          qp.counters);
    }
  }
  page.gauge("qps_unlisted", "QPs that have no series of their own, as there are too many.");
  page.sample(unlisted);
  transport::Counters::each([&](const char* name, auto member) {
    page.counter(fmt::format("qp_{}", name),
                 fmt::format("The counter {} of `uroce stats`, for each QP.", name));
    for (const auto& [labels, counters] : listed) page.sample(counters.*member, labels);
  });
}

void add_queues(Page& page, const Sources& sources) {
  for (const QueueField& field : queue_fields) {
    if (field.is_bytes) {
      page.gauge(fmt::format("switch_{}_bytes", field.name), field.help);
    } else {
      page.counter(fmt::format("switch_{}", field.name), field.help);
    }
    for (const Source& source : sources) {
      if (source.nic.queue) page.sample(*source.nic.queue.*field.member, source.labels);
    }
  }
}

}  // namespace

void make_metrics_page(Daemon& daemon, const std::function<void(const std::string&)>& done) {
  daemon.devices().take_snapshot(daemon.devices().all(), [&daemon, done](const Snapshot& snapshot) {
    Sources sources;
    for (const NicSnapshot& nic : snapshot.nics) {
      Device& device = daemon.devices().of(nic);
      sources.push_back(
          {device, nic, snapshot.nics.size() > 1 ? label("device", device.name()) : ""});
    }
    Page page;
    add_devices(page, sources);
    add_lcores(page, sources, &PipelineSnapshot::port);
    add_sleeps(page, snapshot);
    add_lcores(page, sources, &PipelineSnapshot::totals);
    add_reasons(page, sources, daemon.journal().counts(std::nullopt));
    add_qps(page, sources);
    if (daemon.devices().is_switch_in_use()) add_queues(page, sources);
    done(page.text());
  });
}

}  // namespace uroce::emulator
