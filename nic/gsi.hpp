// QP 1, the general services interface, with the connection manager behind it.
#pragma once

#include "nic/host.hpp"
#include "nic/net/discovery.hpp"
#include "transport/cm/manager.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::nic {

class Gsi {
 public:
  using Send = std::function<void(FrameBytes, wire::Reach, const Owner&)>;

  Gsi(Host& host, cm::Manager manager, const wire::CrcWay& crc, Send send)
      : host_(host), manager_(std::move(manager)), crc_(crc), send_(std::move(send)) {}

  cm::Manager& manager() { return manager_; }
  // The packet has passed screening.
  void receive(Time now, const wire::Packet& packet, bool looped, const Mac& own_mac);
  // Sends the manager's messages, reports its incidents, and returns its events.
  std::vector<cm::Event> take_events();

 private:
  void send(const cm::Outgoing& out);

  Host& host_;
  cm::Manager manager_;
  const wire::CrcWay crc_;
  Send send_;
  Psn next_psn_;
};

}  // namespace uroce::nic
