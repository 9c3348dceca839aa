#include "verbs/uverbs/xrc_domain.hpp"

namespace uroce::verbs {

uint32_t XrcDomain::add(const qp::XrcSrq& srq, uint32_t wanted_number) {
  while (!srqs.emplace(wanted_number, srq).second) wanted_number = wanted_number % mask24 + 1;
  return wanted_number;
}

void XrcDomain::remove_srq(uint32_t number) {
  const auto gone = srqs.extract(number);
  if (!gone) return;
  for (const auto& [qpn, target] : targets) target->endpoint.forget_srq(*gone.mapped().receives);
}

XrcTarget::XrcTarget(std::shared_ptr<XrcDomain> home, const Owner& creator)
    : domain(std::move(home)),
      endpoint({.type = QpType::xrc_receive,
                .owner = creator,
                .observer = this,
                .shared_receives = true,
                .xrc_srqs = &domain->srqs}) {}

void XrcTarget::on_event(AsyncEvent event) {
  for (qp::Observer* holder : holders_) holder->on_event(event);
}

void XrcTarget::hold(qp::Observer& holder, transport::Engine& engine) {
  holders_.push_back(&holder);
  if (holders_.size() != 1) return;
  domain->targets[endpoint.qp.qpn] = this;
  engine.add(endpoint);
}

bool XrcTarget::let_go(const qp::Observer& holder, transport::Engine& engine) {
  if (std::erase(holders_, &holder) == 0 || !holders_.empty()) return false;
  domain->targets.erase(endpoint.qp.qpn);
  engine.remove(endpoint);
  return true;
}

std::shared_ptr<XrcDomain> XrcDomains::find(FileId file) const {
  const auto found = by_file_.find(file);
  return found != by_file_.end() ? found->second.lock() : nullptr;
}

void XrcDomains::add(FileId file, const std::shared_ptr<XrcDomain>& domain) {
  std::erase_if(by_file_, [](const auto& entry) { return entry.second.expired(); });
  by_file_[file] = domain;
}

}  // namespace uroce::verbs
