// The kernel's rdma_cm for one device: ids and ports on top of the InfiniBand CM. Programs reach
// it through a CmChannel, and static listeners through an Acceptor.
#pragma once

#include "transport/cm/manager.hpp"
#include "verbs/cm/host.hpp"
#include "verbs/cm/ports.hpp"

namespace uroce::verbs {

// At a quota a command fails with ENOMEM, and a request gets REJ 3.
struct CmLimits {
  cm::Limits manager{};
  // Per process, and per user for all but root and the daemon's. It is fewer than there are
  // ephemeral ports or connections, so that nobody can take all of either.
  size_t ids = 24576;
  size_t memberships = 8192;     // Per process.
  size_t queued_events = 32768;  // Per process. What already exists still gets its last events.
  uint32_t backlog = 1024;       // Unread requests, and the default. Then: REJ 28.
  uint32_t daemon_uid = 0;
};

struct CmSnapshot {
  struct Listener {
    Owner owner;
    PortSpace space;
    SocketAddress local;
    uint32_t backlog;
    uint32_t unread_requests;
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

  // `packet` is for QP 1, and `back` leads to its sender.
  void receive(const wire::Packet& packet, const wire::Path& back);
  // Whose listener or connection a packet for QP 1 is for.
  Owner owner_of(const wire::Packet& packet);
  void expire();
  // Ids on this address get ADDR_CHANGE.
  void address_removed(const Ip& address);

  // With no address, it takes both IP versions. Returns an errno.
  int listen_static(const std::optional<Ip>& address, uint16_t port, Acceptor& acceptor);
  // False if the request is gone or answered, or the private data is too long.
  bool accept_static(cm::Id id, const StaticReply& reply);
  // `why` is a literal, for `uroce why`.
  void reject_static(cm::Id id, cm::Rej reason, const char* why);
  // The QP has taken a packet, so the connection stands even if no RTU ever comes.
  void notify_static(cm::Id id);
  // Reports `why`, and sends the peer a DREQ. The acceptor hears no more of the connection.
  void disconnect_static(cm::Id id, const Refusal& why);

  CmSnapshot snapshot() const;
  CmCounts counts() const;

  using ProcessKey = std::pair<uint32_t, uint64_t>;
  static ProcessKey key(const Owner& owner) { return {owner.uid, owner.process}; }

 private:
  friend class CmChannel;
  friend class CmCommand;

  // One entry point may act for many owners, so a failure ends only the one that it was for.
  // Returns whether `work` succeeded.
  bool attempt(Owner owner, const std::function<void()>& work);
  Verdict check_event_quota(const CmProcess& process) const;
  Verdict check_id_quota(const CmProcess& process, uint32_t uid);
  CmId& create(CmProcess& process, CmId id);
  void attach(CmId& id, cm::Id connection);
  void destroy(CmId& id);
  // Acts on all that the manager has put out. Every entry point ends with it.
  void flush();
  void on_event(const cm::Event& event);
  void post_after_completions(const cm::Event& event);
  void on_request(const cm::Event& event, Time hold_until);
  void offer(const cm::Event& event, CmId& listener);
  bool may_listen_again(uint16_t port) const;
  // Looks once more for the listeners of the held requests.
  void retry_held();
  bool admit(const cm::Event& event, const CmId& listener);

  CmHost& host_;
  CmLimits limits_;
  uint64_t guid_;
  cm::Manager manager_;
  CmPorts ports_;
  std::map<ProcessKey, CmProcess> processes_;
  std::map<uint32_t, size_t> ids_by_user_;
  std::map<cm::Id, CmId*> by_connection_;
  std::vector<std::unique_ptr<CmId>> static_listeners_;
  std::map<cm::Id, CmId> static_connections_;
  std::multimap<Time, cm::Event> held_;  // Requests that wait for a listener, and until when.
  uint64_t events_posted_ = 0;
  Time deadline_ = never;
  bool flushing_ = false;
};

}  // namespace uroce::verbs
