// Finds the path to a peer: the source address, the next hop, and its MAC. It never blocks.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "nic/host.hpp"
#include "nic/net/discovery.hpp"

namespace uroce::nic {

class Neighbours {
 public:
  // `error` is 0, or an errno.
  using Resolved = std::function<void(int error, const wire::Path& path)>;

  using Send = std::function<void(FrameBytes)>;

  // `port` is kept up to date by its owner.
  Neighbours(Host& host, const PortState& port, const std::vector<Neighbour>& fixed, Send send);

  // Chooses the source if it is unspecified. `resolved` is called once, perhaps at once.
  void resolve(Time now, Ip source, const Ip& destination, const Owner& owner, Resolved resolved);
  bool has_route(const Ip& destination);
  // For a while, this program reaches the sender of a CM request the way that the request came:
  // with its VLAN tag, and with no ARP. Other programs' paths are not the sender's to choose.
  void note_requester(Time now, const Owner& program, const wire::Path& back);
  // Answers ARP, ND and ping, and learns from them. Returns false if the frame was of no use.
  bool on_frame(Time now, const wire::Envelope& frame);
  Time deadline() const { return next_tries_.empty() ? never : next_tries_.begin()->first; }
  void expire(Time now);

 private:
  struct Request {
    wire::Path path;
    Owner owner;
    Resolved resolved;
  };
  struct Inquiry {
    Time next_try{};
    unsigned tries = 0;
    std::vector<Request> requests;
  };
  struct Known {
    Mac mac;
    Time until;
  };
  struct Requester {
    wire::Path back;
    Time until;
  };

  Ip choose_source(const Ip& destination, const Ip& hop) const;
  bool is_fixed(const Ip& ip) const;
  std::optional<Hop> route_to(const Ip& source, const Ip& destination);
  std::optional<Mac> known_mac(Time now, const Ip& hop);
  void ask(Time now, const Ip& hop);
  static void succeed(Request request, const Mac& mac);
  void fail(const Request& request, Reason reason, const Ip& address);

  Host& host_;
  const PortState& port_;
  Send send_;
  std::map<Ip, Known> known_;
  // By the program's uid and process number, and the requester's address.
  std::map<std::tuple<uint32_t, uint64_t, Ip>, Requester> requesters_;
  std::map<Ip, Inquiry> inquiries_;
  std::set<std::pair<Time, Ip>> next_tries_;
};

}  // namespace uroce::nic
