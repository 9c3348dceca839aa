// An rdma_cm id, and what one process holds.
#pragma once

#include <sys/socket.h>

#include <map>
#include <memory>
#include <set>

#include "transport/cm/connection.hpp"

namespace uroce::verbs {

class Acceptor;
class CmChannel;
struct CmProcess;

// The values are the ABI's, and the upper part of a service id.
enum class PortSpace : uint16_t { ipoib = 0x0002, tcp = 0x0106, udp = 0x0111, ib = 0x013f };

const char* name(PortSpace space);

struct SocketAddress {
  uint16_t family = AF_UNSPEC;
  Ip ip{};
  uint16_t port = 0;
  uint32_t scope = 0;

  static SocketAddress of(const Ip& ip, uint16_t port) {
    return {ip.is_v4() ? uint16_t{AF_INET} : uint16_t{AF_INET6}, ip, port};
  }
  static SocketAddress any(uint16_t family) {
    const uint32_t zero = 0;
    return {family, family == AF_INET ? Ip::from_v4(&zero) : Ip{}};
  }
};

struct CmId {
  enum class State : uint8_t {
    idle,
    bound,
    listening,
    resolving,
    address_resolved,
    route_resolved,
    connected,  // `connection` has the rest of the state.
    removed,    // Its device has gone, and it can only be destroyed.
  };

  Owner owner{};
  uint64_t view = 0;  // For CmHost::devices_in().
  PortSpace space = PortSpace::tcp;
  QpType qp_type = QpType::rc;
  State state = State::idle;
  SocketAddress local{};
  SocketAddress peer{};
  bool holds_port = false;  // An accepted id uses its listener's.
  bool on_device = false;   // Not while its address is a wildcard.
  unsigned device = 0;      // It has one if it is on a device, static, or being resolved.
  std::shared_ptr<CmId*> resolution{};  // The answer to a resolution counts while this lasts.
  wire::Path path{};
  uint8_t mtu = 0;  // The route's, as a code for mtu_bytes().
  Psn receive_psn{};
  cm::Id connection{};

  bool reuse_address = false;
  std::optional<bool> family_only{};
  uint8_t traffic_class = 0;
  std::optional<uint8_t> ack_timeout{};
  uint32_t backlog = 0;
  uint32_t unread_requests = 0;

  // A static id has an acceptor, and none of the rest.
  Acceptor* acceptor = nullptr;
  CmProcess* process = nullptr;
  CmChannel* channel = nullptr;  // Null until the program has read the id's request.
  uint32_t handle = 0;
  uint64_t uid = 0;  // The program's name for it. An accepted id has none until ACCEPT.
  uint32_t events_reported = 0;
  std::set<uint64_t> queued_events{};
  std::set<uint32_t> groups{};

  bool is_on(unsigned number) const {
    return on_device && device == number && state != State::removed;
  }
  bool is_datagram() const { return qp_type == QpType::ud; }
  // As on Linux, an IPv6 wildcard also takes IPv4 unless told otherwise.
  bool is_family_only() const { return family_only.value_or(local.family == AF_INET); }
};

struct CmMembership {
  CmId* id = nullptr;
  uint64_t event = 0;  // Its one event, which may still be queued.
  std::shared_ptr<void> on_link{};
};

// librdmacm indexes a table by handle, so the lowest free one is always the next.
template <class T>
class CmHandles {
 public:
  uint32_t add(T value) {
    const auto handle = static_cast<uint32_t>(free_.empty() ? entries_.size()
                                                            : free_.extract(free_.begin()).value());
    entries_.emplace(handle, std::move(value));
    return handle;
  }
  void remove(uint32_t handle) {
    entries_.erase(handle);
    free_.insert(handle);
  }
  const T* find(uint32_t handle) const {
    const auto entry = entries_.find(handle);
    return entry == entries_.end() ? nullptr : &entry->second;
  }
  T& at(uint32_t handle) { return entries_.at(handle); }
  const std::map<uint32_t, T>& all() const { return entries_; }

 private:
  std::map<uint32_t, T> entries_;
  std::set<uint32_t> free_;
};

struct CmProcess {
  CmHandles<std::unique_ptr<CmId>> ids;
  CmHandles<CmMembership> memberships;
  std::map<uint64_t, CmChannel*> channels;
  size_t queued_events = 0;
  std::optional<uint16_t> closed_port;  // That of the last listener that it closed.
};

}  // namespace uroce::verbs
