#include "emulator/metrics/page.hpp"

#include <fmt/format.h>

#include "emulator/device.hpp"
#include "emulator/lcore/snapshot.hpp"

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

void add_device(Page& page, Device& device) {
  page.gauge("info", "Always 1, with the device's name and the version.");
  page.sample(1,
              label("device", device.config().port.device) + "," + label("version", UROCE_VERSION));
  page.gauge("link_up", "1 while the port's link is up.");
  page.sample(device.interface().state().up ? 1 : 0);
  page.gauge("clients", "Open verbs contexts.");
  page.sample(device.clients().contexts().size());
}

template <class Counters>
void add_lcores(Page& page, const Snapshot& snapshot, Counters LcoreSnapshot::*group) {
  Counters::each([&](const char* name, auto member) {
    page.counter(name, fmt::format("The counter {} of `uroce stats`, for each lcore.", name));
    for (size_t i = 0; i < snapshot.lcores.size(); ++i)
      page.sample(snapshot.lcores[i].*group.*member, label("lcore", std::to_string(i)));
  });
}

void add_reasons(Page& page, Device& device, const Snapshot& snapshot) {
  page.counter("reasons", "Refusals, drops and other incidents, as `uroce reasons` lists them.");
  for (const ReasonInfo& info : all_reasons()) {
    const auto index = static_cast<size_t>(info.reason);
    uint64_t count = device.journal().counts()[index];
    for (const LcoreSnapshot& lcore : snapshot.lcores) count += lcore.reasons[index];
    page.sample(count, label("reason", info.id));
  }
}

void add_qps(Page& page, Device& device, std::vector<QpSnapshot> qps) {
  page.gauge("qps", "QPs in each state.");
  for (const QpState state : {QpState::reset, QpState::init, QpState::rtr, QpState::rts,
                              QpState::sqd, QpState::sqe, QpState::error}) {
    page.sample(static_cast<uint64_t>(std::ranges::count(qps, state, &QpSnapshot::state)),
                label("state", name(state)));
  }
  const size_t listed = std::min(qps.size(), most_qps);
  page.gauge("qps_unlisted", "QPs that have no series of their own, as there are too many.");
  page.sample(qps.size() - listed);

  const explain::Surroundings surroundings = device.surroundings();
  std::vector<std::string> labels;
  for (const QpSnapshot& qp : std::span(qps).first(listed)) {
    labels.push_back(label("qpn", fmt::format("{:#x}", raw(qp.qpn))) + "," +
                     label("name", surroundings.qp_name(qp.qpn)));
  }
  transport::Counters::each([&](const char* name, auto member) {
    page.counter(fmt::format("qp_{}", name),
                 fmt::format("The counter {} of `uroce stats`, for each QP.", name));
    for (size_t i = 0; i < listed; ++i) page.sample(qps[i].counters.*member, labels[i]);
  });
}

}  // namespace

void make_metrics_page(Device& device, const std::function<void(const std::string&)>& done) {
  device.interface().refresh();
  take_snapshot(device.lcores(), [&device, done](const Snapshot& snapshot) {
    Page page;
    add_device(page, device);
    add_lcores(page, snapshot, &LcoreSnapshot::port);
    add_lcores(page, snapshot, &LcoreSnapshot::totals);
    add_reasons(page, device, snapshot);
    add_qps(page, device, snapshot.qps());
    done(page.text());
  });
}

}  // namespace uroce::emulator
