// Finds the path to a peer: the source address, the next hop, and its MAC. It never blocks.
#pragma once

#include <map>

#include "emulator/net/discovery.hpp"
#include "emulator/net/interface.hpp"

namespace uroce::emulator {

class Neighbours {
 public:
  // `error` is 0, or an errno.
  using Resolved = std::function<void(int error, const wire::Path& path)>;

  struct Handlers {
    std::function<void(FrameBytes)> send;
    std::function<void(const Incident&)> report;
  };

  Neighbours(EventLoop& loop, Interface& interface, const std::vector<NeighbourConfig>& fixed,
             Handlers handlers);

  // Chooses the source if it is unspecified. `resolved` is called later, and once.
  void resolve(Ip source, const Ip& destination, const Owner& owner, Resolved resolved);
  // For a while, this program reaches the sender of a CM request the way that the request came:
  // with its VLAN tag, and with no ARP. Other programs' paths are not the sender's to choose.
  void note_requester(const Owner& program, const wire::Path& back);
  // Answers ARP, ND and ping, and learns from them. Returns false if the frame was of no use.
  bool on_frame(const wire::Envelope& frame);

 private:
  struct Request {
    wire::Path path;
    Owner owner;
    Resolved resolved;
  };
  struct Inquiry {
    explicit Inquiry(EventLoop& loop) : timer(loop) {}

    Timer timer;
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
  std::optional<Mac> known_mac(const Ip& hop);
  void ask(const Ip& hop);
  void succeed(Request request, const Mac& mac);
  void fail(Request request, Reason reason, const Ip& address);

  EventLoop& loop_;
  Interface& interface_;
  Handlers handlers_;
  std::map<Ip, Known> known_;
  std::map<std::pair<uint64_t, Ip>, Requester> requesters_;  // By Owner::process.
  std::map<Ip, Inquiry> inquiries_;
};

}  // namespace uroce::emulator
