#include "emulator/clients/connections.hpp"

#include "emulator/runtime/log.hpp"
#include "transport/wire/icrc.hpp"
#include "verbs/cm/channel.hpp"

namespace uroce::emulator {
namespace {

const char* why_not_opened(int error) {
  switch (error) {
    case EPROTO: return "its shim is of another build than the daemon, which needs a restart";
    case EEXIST: return "it gave two rdma_cm channels one number";
    default: return "the daemon is out of descriptors or memory for an rdma_cm channel";
  }
}

}  // namespace

// The program polls one end of a socket pair, which holds a byte while its channel has events.
class Connections::ChannelSession : public Session {
 public:
  ChannelSession(Connections& connections, const Credentials& peer)
      : connections_(connections),
        peer_(peer),
        socket_pair_(connections.descriptors_.take(peer.uid, 2)) {
    connections_.sessions_.insert(this);
  }
  ChannelSession(const ChannelSession&) = delete;
  ~ChannelSession() override { connections_.sessions_.erase(this); }

  bool belongs_to(const Owner& owner) const {
    return channel_ && verbs::RdmaCm::key(channel_->owner()) == verbs::RdmaCm::key(owner);
  }

  void on_request(Message request, Respond respond) override {
    const auto kind = static_cast<protocol::Request>(request.code);
    Message reply;
    if (kind == protocol::Request::open_channel && !channel_) {
      try {
        reply.fds.push_back(open(request));
      } catch (const std::system_error& error) {
        connections_.report(open_refused(peer_, why_not_opened(error.code().value())));
        throw;
      }
    } else if (kind == protocol::Request::command && channel_) {
      reply.code = static_cast<uint32_t>(channel_->command(request.bytes, reply.bytes));
    } else if (kind == protocol::Request::close) {
      channel_.reset();
    } else {
      reply.code = EPROTO;
    }
    respond(std::move(reply));
  }

 private:
  Fd open(const Message& request) {
    const auto [owner, hello] = read_open_request(request, peer_);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      throw_errno("cannot create a socket pair");
    ours_ = Fd(ends[0]);
    theirs_ = Fd(ends[1]);
    channel_.emplace(connections_.cm_, owner, hello.channel, [this](bool readable) {
      char byte = 0;
      if (readable) {
        ::send(ours_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
      } else {
        recv(theirs_.get(), &byte, 1, MSG_DONTWAIT);
      }
    });
    return theirs_.duplicate();
  }

  Connections& connections_;
  Credentials peer_;
  Descriptors::Lease socket_pair_;
  Fd ours_;
  Fd theirs_;
  std::optional<verbs::CmChannel> channel_;
};

Connections::Connections(EventLoop& loop, Descriptors& descriptors, Lcores& lcores,
                         Interface& interface, Neighbours& neighbours, Journal& journal)
    : loop_(loop),
      descriptors_(descriptors),
      lcores_(lcores),
      interface_(interface),
      neighbours_(neighbours),
      journal_(journal),
      timer_(loop),
      unread_(loop, lcores) {}

std::unique_ptr<Session> Connections::channel_session(const Credentials& peer) {
  return std::make_unique<ChannelSession>(*this, peer);
}

// A message is answered the way it came, so a tagged REQ gets a tagged REP, and an initiator
// need not answer ARP.
void Connections::on_packet(const wire::Packet& packet, wire::Reach from) {
  wire::Path back = wire::Path::back_to(packet, interface_.state().mac);
  back.reach = from;
  cm_.receive(packet, back);
}

void Connections::on_port_change(const PortState& before) {
  for (const PortAddress& address : before.gids) {
    if (!address.is_free() && !is_local(address.cidr.ip)) cm_.address_removed(address.cidr.ip);
  }
}

void Connections::end_client(const Owner& owner, const char* cause) noexcept {
  loop_.attempt([&] {
    for (const ChannelSession* session : sessions_) {
      if (session->belongs_to(owner)) session->end_client(cause);
    }
    if (owner == Owner{}) log::warning(std::string("rdma_cm gave up a task: ") + cause);
  });
}

void Connections::set_deadline(Time deadline) {
  timer_.at(deadline, [this] { cm_.expire(); });
}

void Connections::send(const cm::Outgoing& out) {
  const auto& [path, dest_qpn, mad, owner] = out;
  FrameBytes frame(2 * mad.size());
  const wire::Headers headers{.opcode = wire::op::ud | wire::op::send_only,
                              .dest_qpn = dest_qpn,
                              .psn = std::exchange(next_psn_, next_psn_ + 1),
                              .qkey = cm::gsi_qkey,
                              .source_qpn = gsi_qpn};
  const wire::Draft draft = wire::Route(path).write(frame.data(), headers, mad.size());
  std::ranges::copy(mad, draft.payload());
  wire::seal(draft.ip());
  frame.resize(draft.length);
  lcores_.send_frame(std::move(frame), path.reach, owner);
}

std::optional<Ip> Connections::default_address(bool v4) const {
  const auto& gids = interface_.state().gids;
  // GID 0 is link-local, and so the last choice.
  for (size_t i = 1; i <= gids.size(); ++i) {
    const PortAddress& address = gids[i % gids.size()];
    if (!address.is_free() && address.cidr.ip.is_v4() == v4) return address.cidr.ip;
  }
  return std::nullopt;
}

void Connections::resolve(const Ip& source, const Ip& destination, const Owner& owner,
                          Resolved done) {
  neighbours_.resolve(source, destination, owner, std::move(done));
}

std::optional<uint8_t> Connections::gid_index(const Ip& ip) const {
  const PortState& port = interface_.state();
  const PortAddress* address = port.find(ip);
  if (address == nullptr) return std::nullopt;
  return static_cast<uint8_t>(address - port.gids.data());
}

}  // namespace uroce::emulator
