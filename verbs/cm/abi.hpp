// The kernel's rdma_cm structures, and how ids and CM messages are written into them.
#pragma once

// <linux/in6.h>, which the ABI's header includes, yields to libc's only if that comes first.
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "transport/cm/manager.hpp"
#include "verbs/cm/devices.hpp"

namespace uroce::verbs {

// librdmacm's rdma_cm_event_type.
enum class CmEventType : uint32_t {
  address_resolved = 0,
  address_error = 1,
  route_resolved = 2,
  connect_request = 4,
  connect_response = 5,
  unreachable = 7,
  rejected = 8,
  established = 9,
  disconnected = 10,
  device_removal = 11,
  multicast_join = 12,
  address_change = 14,
  time_wait_exit = 15,
  user = 18,
  internal = 19,
};

namespace ucma {

constexpr uint32_t udp_qkey = 0x01234567;

// Commands that are newer than the oldest supported header.
constexpr uint32_t resolve_ib_service = RDMA_USER_CM_CMD_JOIN_MCAST + 1;
constexpr uint32_t write_event = RDMA_USER_CM_CMD_JOIN_MCAST + 2;

// The start of that command's body.
struct WriteEvent {
  uint32_t id;
  uint32_t unused;
  CmEventType event;
  int32_t status;
  uint64_t argument;
};

// The ABI holds either family in a sockaddr_in6. Any other gives nothing.
std::optional<SocketAddress> from_abi(const sockaddr_in6& address);
sockaddr_in6 to_abi(const SocketAddress& address);

// An event's uid and id are left for its channel.
rdma_ucm_event_resp event(CmEventType type, int status = 0);
rdma_ucm_event_resp event(const CmDevices& devices, const CmId& id, const cm::Event& from);
rdma_ucm_event_resp join_event(const CmDevices& devices, const CmId& id, const Ip& group);

// A REQ, REP or their SIDR kin with the program's parameters, but not its private data.
cm::Message message(cm::Type type, const CmId& id, const rdma_ucm_conn_param& param,
                    const rdma_ucm_ece& ece);

rdma_ucm_query_route_resp route(const CmDevices& devices, const CmId& id);
// What to give ibv_modify_qp() for `state`. `connection` is null if the id has none.
std::optional<ib_uverbs_qp_attr> qp_attributes(const CmDevices& devices, const CmId& id,
                                               const cm::Connection* connection, QpState state);

}  // namespace ucma
}  // namespace uroce::verbs
