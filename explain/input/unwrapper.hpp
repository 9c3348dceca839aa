// Takes a frame's link headers and tunnels off, and tells whether a switch has cut it short.
#pragma once

#include <map>

#include "explain/input/record.hpp"

namespace uroce::explain {

constexpr unsigned most_tunnels = 8;

bool can_unwrap(LinkType link);
// What an ERF record of this type holds.
uint16_t erf_content(uint8_t type);

class Unwrapper {
 public:
  // UDP to `port` is RoCEv2, and never a tunnel.
  Unwrapper(uint16_t port, bool keeps_headers) : port_(port), keeps_headers_(keeps_headers) {}

  // Throws LimitReached for a frame in more than `most_tunnels`.
  Record unwrap(const CapturedFrame& frame);
  // Those that the latest call took off.
  const Headers& headers() const { return headers_; }

 private:
  // The sizes of the RDMA packets that have come by one mirror.
  struct Mirror {
    size_t longest = 0;
    size_t cut_at = 0;
  };

  // Gives null, and marks the record, if the frame ends first.
  const uint8_t* take(const char* name, size_t size);
  void note_place(Bytes bytes);
  void end_after(size_t size);
  uint16_t ip_by_version() const;

  void take_link(LinkType link);
  void take_erf();
  void take_ethernet();
  bool take_tunnel();
  bool is_udp_tunnel(Bytes udp) const;
  void take_udp_tunnel();
  void take_gre();
  void take_erspan(const char* name, size_t size);
  size_t stated_size() const;
  void look_for_cut(Mirror& mirror, size_t stated);

  uint16_t port_;
  bool keeps_headers_;
  Record record_;
  bool is_marked_cut_ = false;  // A tunnel says so.
  Headers headers_;
  std::map<std::pair<uint32_t, bool>, Mirror> mirrors_;  // By interface, and whether tunnelled.
};

}  // namespace uroce::explain
