#include "emulator/daemon/connections.hpp"

#include "emulator/clients/context_session.hpp"
#include "emulator/runtime/log.hpp"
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
    channel_.emplace(connections_.cm_, owner, hello.view, hello.channel, [this](bool readable) {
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

Connections::Connections(EventLoop& loop, Descriptors& descriptors, Journal& journal,
                         const verbs::CmLimits& limits, transport::TimeScale scale,
                         DevicesIn devices_in)
    : loop_(loop),
      descriptors_(descriptors),
      journal_(journal),
      scale_(scale),
      devices_in_(std::move(devices_in)),
      timer_(loop),
      cm_(*this, limits) {}

std::unique_ptr<Session> Connections::channel_session(const Credentials& peer) {
  return std::make_unique<ChannelSession>(*this, peer);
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
  timer_.at(scale_.on_host(deadline), [this] { cm_.expire(); });
}

}  // namespace uroce::emulator
