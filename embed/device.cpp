#include "embed/device.hpp"

#include "embed/conformance.hpp"

namespace uroce::embed {

Qpn Device::add_qp(const char* settings) {
  Qpn spare{nic::QpDirectory::first_chosen};
  while (qps_.contains(spare)) spare = Qpn{raw(spare) + 1};
  const QpConfig config = QpConfig::parse(settings, spare);
  if (qps_.contains(config.qpn)) reject("there is a QP {:#x} already", raw(config.qpn));
  const Ip& own = runner.port().gids.front().cidr.ip;
  if (!config.peer.is_unspecified() && config.peer.is_v4() != own.is_v4())
    reject("peer_ip is {}, which {} cannot reach", config.peer.text(), own.text());
  const auto added = std::make_shared<DrivenQp>(runner, regions.keys(), config);
  qps_[config.qpn] = added;
  added->start();
  runner.settle();
  return config.qpn;
}

void Device::reset_qp(Qpn qpn) {
  const auto fresh = std::make_shared<DrivenQp>(runner, regions.keys(), qp(qpn).config());
  qp(qpn).stop();
  qps_[qpn] = fresh;
  fresh->start();
  regions.revalidate();
  runner.settle();
}

void Device::remove_qp(Qpn qpn) {
  qp(qpn).stop();
  qps_.erase(qpn);
  runner.settle();
}

DrivenQp& Device::qp(Qpn qpn) {
  const auto found = qps_.find(qpn);
  if (found == qps_.end()) reject("there is no QP {:#x}. The QPs are: {}", raw(qpn), qps_text());
  return *found->second;
}

std::string Device::qps_text() const {
  std::vector<std::string> numbers;
  numbers.reserve(qps_.size());
  for (const auto& [qpn, entry] : qps_) numbers.push_back(fmt::format("{:#x}", raw(qpn)));
  return numbers.empty() ? "none" : excerpt(joined(numbers));
}

void Device::post(Qpn qpn, const uroce_work& work) {
  if (is_testing()) reject("the conformance cases have the wire until they end");
  qp(qpn).post(work);
  runner.settle();
}

void Device::advance(Time to) {
  while (is_testing() && tester_->deadline() <= to) {
    runner.advance(std::max(tester_->deadline(), runner.now()));
    tester_->advance(runner.now());
  }
  runner.advance(to);
}

Time Device::deadline() const {
  return std::min(runner.deadline(), is_testing() ? tester_->deadline() : never);
}

void Device::give_frame(Bytes frame) {
  is_testing() ? tester_->receive(runner.now(), frame) : runner.give_frame(frame);
}

std::optional<Buffer> Device::take_frame() {
  if (auto frame = runner.take_frame()) return frame;
  return tester_ ? tester_->take_frame(runner.now()) : std::nullopt;
}

explain::Explanation Device::in_words(const Incident& incident) {
  explain::Explanation words =
      explain::in_words(incident, {.addresses = runner.port().gids.front().cidr.ip.text(),
                                   .qps = qps_text(),
                                   .regions = "The rkeys: " + regions.keys_text() + "."});
  // The fixes name the daemon's commands.
  for (const auto& [command, call] :
       {std::pair{"`uroce fault clear`", "clear_faults()"}, {"`uroce qp reset`", "reset_qp()"}}) {
    if (const size_t at = words.fix.find(command); at != std::string::npos)
      words.fix.replace(at, std::strlen(command), call);
  }
  return words;
}

void Device::start_tester(const char* settings) {
  if (is_testing()) reject("the conformance cases are running already");
  for (const auto& [qpn, entry] : qps_) {
    if (entry->has_work()) reject("QP {:#x} has work that was not polled", raw(qpn));
  }
  tester_ = std::make_unique<conform::Tester>(conformance_settings(settings, runner));
  tester_->advance(runner.now());
}

conform::Tester& Device::tester() {
  if (!tester_) reject("the conformance cases have not been started");
  return *tester_;
}

}  // namespace uroce::embed
