// One open /dev/infiniband/rdma_cm: a queue of events, and the ids that feed it.
#pragma once

#include "verbs/cm/abi.hpp"
#include "verbs/cm/rdma_cm.hpp"

namespace uroce::verbs {

class CmChannel {
 public:
  // Throws EEXIST unless `number` is unique among the process's channels. `set_readable` is called
  // on each change, starting from false, and not from the destructor. It must not call back into
  // rdma_cm. `view` is for CmHost::devices_in().
  CmChannel(RdmaCm& cm, const Owner& owner, uint64_t view, uint64_t number,
            std::function<void(bool)> set_readable);
  CmChannel(const CmChannel&) = delete;
  CmChannel& operator=(const CmChannel&) = delete;
  // Destroys its ids, which tells their peers.
  ~CmChannel();

  // `request` is what librdmacm wrote, followed by the option's bytes for SET_OPTION and by the
  // old channel's number for MIGRATE_ID. Returns an errno; EAGAIN means that there is no event.
  // `response` comes back empty unless there is something for the command's response pointer.
  int command(Bytes request, std::vector<uint8_t>& response);

  const Owner& owner() const { return owner_; }
  // Queues an event for one of this channel's ids.
  void post(CmId& id, const rdma_ucm_event_resp& body);

 private:
  friend class RdmaCm;
  friend class CmCommand;

  struct Event {
    CmId* id;
    CmId* requester;  // The new id of a connection request.
    rdma_ucm_event_resp body;
  };
  // By a number that rises across all channels, so that events keep their order when they migrate.
  using Events = std::map<uint64_t, Event>;

  void add(CmId& id, Events events = {});
  // Returns the id's unread events.
  Events remove(CmId& id);
  void post_request(CmId& listener, CmId& requester, const rdma_ucm_event_resp& body);
  // Takes back the listener's unread requests that came to this device, and returns their ids.
  std::vector<CmId*> withdraw_requests(CmId& listener, unsigned device);
  uint64_t enqueue(Event event, uint64_t uid);
  Event take(uint64_t number);
  void update_readable();

  RdmaCm& cm_;
  Owner owner_;
  uint64_t view_;
  uint64_t number_;
  std::function<void(bool)> set_readable_;
  CmProcess& process_;
  std::map<uint32_t, CmId*> ids_;
  Events events_;
  bool readable_ = false;
};

}  // namespace uroce::verbs
