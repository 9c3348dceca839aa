#include "verbs/cm/channel.hpp"

#include <system_error>

#include "verbs/cm/command.hpp"

namespace uroce::verbs {

CmChannel::CmChannel(RdmaCm& cm, const Owner& owner, uint64_t view, uint64_t number,
                     std::function<void(bool)> set_readable)
    : cm_(cm),
      owner_(owner),
      view_(view),
      number_(number),
      set_readable_(std::move(set_readable)),
      process_(cm.processes_[RdmaCm::key(owner)]) {
  if (!process_.channels.emplace(number, this).second)
    throw std::system_error(EEXIST, std::generic_category());
}

CmChannel::~CmChannel() {
  set_readable_ = nullptr;
  while (!ids_.empty()) cm_.destroy(*ids_.begin()->second);
  process_.channels.erase(number_);
  if (process_.channels.empty()) cm_.processes_.erase(RdmaCm::key(owner_));
  cm_.flush();
}

int CmChannel::command(Bytes request, std::vector<uint8_t>& response) {
  response.clear();
  const int error = CmCommand(*this, response).run(request);
  cm_.flush();
  return error;
}

void CmChannel::add(CmId& id, Events events) {
  id.channel = this;
  ids_[id.handle] = &id;
  process_.queued_events += events.size();
  events_.merge(events);
  update_readable();
}

CmChannel::Events CmChannel::remove(CmId& id) {
  Events unread;
  for (const uint64_t number : id.queued_events) unread.insert(events_.extract(number));
  process_.queued_events -= unread.size();
  ids_.erase(id.handle);
  id.channel = nullptr;
  update_readable();
  return unread;
}

// librdmacm cannot place an event for an id that is not accepted yet; the accept fails instead.
void CmChannel::post(CmId& id, const rdma_ucm_event_resp& body) {
  if (id.uid != 0) enqueue({&id, nullptr, body}, id.uid);
}

void CmChannel::post_request(CmId& listener, CmId& requester, const rdma_ucm_event_resp& body) {
  ++listener.unread_requests;
  enqueue({&listener, &requester, body}, listener.uid);
}

std::vector<CmId*> CmChannel::withdraw_requests(CmId& listener, unsigned device) {
  std::vector<CmId*> withdrawn;
  for (const uint64_t number : std::set(listener.queued_events)) {
    const CmId* requester = events_.at(number).requester;
    if (requester == nullptr || requester->device != device) continue;
    withdrawn.push_back(take(number).requester);
    --listener.unread_requests;
  }
  return withdrawn;
}

uint64_t CmChannel::enqueue(Event event, uint64_t uid) {
  const uint64_t number = ++cm_.events_posted_;
  event.body.uid = uid;
  event.body.id = (event.requester != nullptr ? event.requester : event.id)->handle;
  event.id->queued_events.insert(number);
  events_.emplace(number, event);
  ++process_.queued_events;
  update_readable();
  return number;
}

CmChannel::Event CmChannel::take(uint64_t number) {
  const Event event = events_.extract(number).mapped();
  event.id->queued_events.erase(number);
  --process_.queued_events;
  update_readable();
  return event;
}

void CmChannel::update_readable() {
  if (readable_ != events_.empty()) return;
  readable_ = !readable_;
  if (set_readable_) set_readable_(readable_);
}

}  // namespace uroce::verbs
