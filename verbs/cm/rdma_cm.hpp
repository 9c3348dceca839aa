// The kernel's rdma_cm for any number of devices: ids and ports on top of each one's InfiniBand CM.
// Programs reach it through a CmChannel, and static listeners through an Acceptor.
#pragma once

#include "transport/cm/manager.hpp"
#include "verbs/cm/held_requests.hpp"
#include "verbs/cm/ports.hpp"

namespace uroce::verbs {

// At a quota a command fails with ENOMEM, and a request gets REJ 3.
struct CmLimits {
  // Per process, and per user for all but root and the daemon's. It is fewer than there are
  // ephemeral ports or connections, so that nobody can take all of either.
  size_t ids = 24576;
  size_t memberships = 8192;     // Per process.
  size_t queued_events = 32768;  // Per process. What already exists still gets its last events.
  uint32_t backlog = 1024;       // Unread requests, and the default. Then: REJ 28.
  uint32_t daemon_uid = 0;
  // How long a request waits for a program to listen again: see HeldRequests. Zero turns that off.
  // The default is less than any peer waits before it asks again.
  Duration relisten_grace = std::chrono::milliseconds(500);
};

struct CmSnapshot {
  struct Listener {
    Owner owner;
    PortSpace space;
    SocketAddress local;
    uint32_t backlog;
    uint32_t unread_requests;
    DeviceSet devices;
  };
  struct Connection {
    Owner owner;
    PortSpace space;
    SocketAddress local;
    SocketAddress peer;
    cm::State state;
    bool passive;
    Qpn qpn;  // Either is 0 until it is known.
    Qpn peer_qpn;
    unsigned device;
  };

  std::vector<Listener> listeners;
  std::vector<Connection> connections;
};

struct CmCounts {
  size_t channels = 0;
  size_t ids = 0;  // Static ones too.
  size_t ports = 0;
  size_t memberships = 0;
  size_t queued_events = 0;
  cm::Counts manager{};

  bool operator==(const CmCounts&) const = default;
};

// It must outlive its channels.
class RdmaCm {
 public:
  explicit RdmaCm(CmHost& host, const CmLimits& limits = {});
  RdmaCm(const RdmaCm&) = delete;
  RdmaCm& operator=(const RdmaCm&) = delete;

  // The device must outlive this, even if it is removed. It may then be added again.
  void add_device(unsigned number, CmDevice& device) { devices_.add(number, device); }
  // Ids on the device get DEVICE_REMOVAL, and their peers are told if its frames still pass.
  // Wildcard and static listeners stay.
  void remove_device(unsigned device);

  // The device's manager has taken a packet, or the time.
  void on_events(unsigned device);
  // Whose listener or connection a packet for QP 1 is for.
  Owner owner_of(unsigned device, const wire::Packet& packet);
  void expire();
  // Ids on this address get ADDR_CHANGE.
  void address_removed(unsigned device, const Ip& address);

  // With no address, it takes both IP versions. Returns an errno.
  int listen_static(unsigned device, const std::optional<Ip>& address, uint16_t port,
                    Acceptor& acceptor);
  // False if the request is gone or answered, or the private data is too long.
  bool accept_static(unsigned device, cm::Id id, const StaticReply& reply);
  // `why` is a literal, for `uroce why`.
  void reject_static(unsigned device, cm::Id id, cm::Rej reason, const char* why);
  // The QP has taken a packet, so the connection stands even if no RTU ever comes.
  void notify_static(unsigned device, cm::Id id);
  // Reports `why`, and sends the peer a DREQ. The acceptor hears no more of the connection.
  void disconnect_static(unsigned device, cm::Id id, const Refusal& why);

  CmSnapshot snapshot() const;
  // What is on no device counts for each that its program sees. The default counts everything.
  CmCounts counts(DeviceSet devices = CmDevices::all) const;

  using ProcessKey = std::pair<uint32_t, uint64_t>;
  static ProcessKey key(const Owner& owner) { return {owner.uid, owner.process}; }

 private:
  friend class CmChannel;
  friend class CmCommand;

  // Each device's manager has ids of its own.
  using ConnectionKey = std::pair<unsigned, cm::Id>;

  // rdma_cm.cpp: the life of ids, and the managers' events.
  // For a change to the manager, which the next flush() then acts on.
  cm::Manager& manager(unsigned device);
  const cm::Connection& connection(unsigned device, cm::Id id) const {
    return devices_[device].manager().connection(id);
  }
  const cm::Connection& connection_of(const CmId& id) const {
    return connection(id.device, id.connection);
  }
  CmId* find(unsigned device, cm::Id connection) const;
  // One entry point may act for many owners, so a failure ends only the one that it was for.
  // Returns whether `work` succeeded.
  bool attempt(Owner owner, const std::function<void()>& work);
  Objection check_event_quota(const CmProcess& process) const;
  Objection check_id_quota(const CmProcess& process, uint32_t uid);
  CmId& create(CmProcess& process, CmId id);
  static void finish_resolving(CmId& id, int error, const wire::Path& path);
  void attach(CmId& id, cm::Id connection);
  // Gives up the id's connection and its port.
  void detach(CmId& id);
  void destroy(CmId& id);
  void lose_device(CmId& id, unsigned device);
  // Acts on all that the managers have put out. Every entry point ends with it.
  void flush();
  void on_event(unsigned device, const cm::Event& event);
  void post_after_completions(const CmId& id, const cm::Event& event);

  // requests.cpp: how a peer's request finds its listener.
  void on_request(unsigned device, const cm::Event& event);
  // Returns whether the request is held, rather than handed over or refused.
  bool place(const CmRequest& request);
  // Looks once more for the listeners of the held requests.
  void retry_held();
  bool admit(const CmRequest& request, const CmId& listener);
  void offer(const CmRequest& request, CmId& listener);

  // static_ids.cpp
  // Destroys a static listener's connection, and tells its acceptor.
  void close_static(CmId& id);
  void close_static_on(unsigned device);

  CmHost& host_;
  CmLimits limits_;
  CmDevices devices_;
  CmPorts ports_;
  std::map<ProcessKey, CmProcess> processes_;
  std::map<uint32_t, size_t> ids_by_user_;
  std::map<ConnectionKey, CmId*> by_connection_;
  std::vector<std::unique_ptr<CmId>> static_listeners_;
  std::map<ConnectionKey, CmId> static_connections_;
  HeldRequests held_;
  DeviceSet unflushed_ = 0;  // Those whose managers may have put something out.
  uint64_t events_posted_ = 0;
  Time deadline_ = never;
  bool flushing_ = false;
};

}  // namespace uroce::verbs
