#include "emulator/clients/context_session.hpp"

#include "emulator/clients/client_memory.hpp"

namespace uroce::emulator {
namespace {

[[noreturn]] void refuse(int error) { throw std::system_error(error, std::generic_category()); }

// A process that exits gives its memory up before it closes its files.
bool has_memory(pid_t pid) {
  const Fd file(open(("/proc/" + std::to_string(pid) + "/statm").c_str(), O_RDONLY | O_CLOEXEC));
  char first_digit = '0';
  return read(file.get(), &first_digit, 1) == 1 && first_digit != '0';
}

Incident incident_for(protocol::Complaint complaint, const Credentials& peer) {
  switch (complaint) {
    case protocol::Complaint::no_descriptor:
      return open_refused(peer, "it has too few descriptors left under its `ulimit -n`");
    case protocol::Complaint::no_address_space:
      return open_refused(peer, "it has too little address space left under its `ulimit -v`");
    case protocol::Complaint::unknown_provider:
      return {.refusal = {.reason = Reason::provider_unknown, .field = "private data"},
              .owner = {peer.uid, static_cast<uint32_t>(peer.pid)}};
  }
  refuse(EPROTO);
}

template <class Body>
Body body_of(const Message& request) {
  if (request.bytes.size() < sizeof(Body)) refuse(EPROTO);
  return load<Body>(request.bytes.data());
}

class ContextSession : public Session {
 public:
  ContextSession(ContextOpening opening, const Credentials& peer)
      : opening_(std::move(opening)), peer_(peer) {}

  // An exec closes the connection with no goodbye. Peers then only see that the QPs have gone.
  ~ContextSession() override {
    if (!lease_) return;
    lease_->session = nullptr;
    const verbs::Context& context = lease_->open->context;
    if (was_ended || !lease_->clients.is_running() || context.regions.size() == 0 ||
        context.qps.size() == 0 || !has_memory(peer_.pid)) {
      return;
    }
    uint64_t address = 0;
    context.regions.each([&](const auto& region) { address = region.value.place.address; });
    report({.refusal = {.reason = Reason::memory_released, .actual = address, .field = "exec"},
            .answer = Answer::event,
            .owner = context.owner});
  }

  void on_request(Message request, Respond respond) override {
    const auto kind = static_cast<protocol::Request>(request.code);
    if (kind == protocol::Request::open_context && !lease_)
      return open(std::move(request), respond);
    if (!lease_) refuse(EPROTO);
    switch (kind) {
      case protocol::Request::command: return command(request, respond);
      case protocol::Request::reach: return reach_memory(request, respond);
      case protocol::Request::complain:
        report(incident_for(body_of<protocol::Complaint>(request), peer_));
        return respond({});
      case protocol::Request::close:
        lease_->session = nullptr;
        lease_->closed = [respond] { respond({}); };
        return lease_.reset();
      default: refuse(EPROTO);
    }
  }

 private:
  // The context closes once neither the connection nor a command needs it.
  struct Lease {
    Lease(Clients& of, Clients::Handle handle) : clients(of), open(handle) {}
    Lease(const Lease&) = delete;
    ~Lease() { clients.close(open, closed); }

    void fail(const char* cause) const {
      if (session != nullptr) session->end_client(cause);
    }

    Clients& clients;
    Clients::Handle open;
    Callback closed = [] {};
    Session* session = nullptr;  // While the connection lasts.
  };

  void open(Message request, const Respond& respond) {
    Owner owner{peer_.uid, static_cast<uint32_t>(peer_.pid)};
    try {
      protocol::Open hello;
      std::tie(owner, hello) = read_open_request(request, peer_);
      clients_ = opening_.clients_of(hello);
      if (clients_ == nullptr) refuse(ENODEV);
      auto memory = memory_of(owner, request.fds, opening_.config.word_copy);
      unreached_ = memory.get();
      lease_ = std::make_shared<Lease>(*clients_, clients_->open(owner, std::move(memory)));
    } catch (const verbs::Refused& refused) {
      report({.refusal = *refused.refusal, .owner = owner});
      refuse(refused.error);
    } catch (const std::system_error& error) {
      report(open_refused(peer_, shortage_of(error)));
      throw;
    }
    lease_->session = this;
    lease_->open->context.arena.page().late_arming = opening_.config.late_arming;
    const auto reply = std::make_shared<Message>();
    reply->fds.push_back(lease_->open->context.arena.file().duplicate());
    reply->fds.push_back(lease_->open->wake.duplicate());
    clients_->settle_in(*lease_->open, [lease = lease_, reply, respond](int error) {
      if (error != 0) lease->fail("an lcore cannot watch its doorbell");
      reply->code = static_cast<uint32_t>(error);
      respond(std::move(*reply));
    });
  }

  static const char* shortage_of(const std::system_error& error) {
    if (error.code().value() == ENODEV) return "the device was removed, or is not one of its run's";
    if (error.code().value() == EPROTO) return "its shim is of another version than the daemon";
    return error.code().value() == EMFILE ? "the daemon has no more descriptors for that user"
                                          : strerrordesc_np(error.code().value());
  }

  // Only before the first command, so no lcore is using the memory.
  void reach_memory(const Message& request, const Respond& respond) {
    if (unreached_ == nullptr) refuse(EPROTO);
    const verbs::Context& context = lease_->open->context;
    if (reach(*std::exchange(unreached_, nullptr), peer_, context.arena.file(),
              body_of<protocol::Probe>(request))) {
      return respond({});
    }
    report(open_refused(peer_,
                        "the daemon may not trace it, and it has no /proc/thread-self/mem "
                        "to hand over, so its memory is out of reach"));
    refuse(EPERM);
  }

  void command(Message& request, const Respond& respond) {
    unreached_ = nullptr;
    lease_->open->context.command(
        request.bytes,
        [lease = lease_, respond](verbs::Reply reply) {
          if (reply.failure) lease->fail(reply.failure->c_str());
          respond(
              {static_cast<uint32_t>(reply.error), std::move(reply.bytes), std::move(reply.fds)});
        },
        request.fds.empty() ? Fd() : std::move(request.fds[0]));
  }

  void report(const Incident& incident) {
    clients_ != nullptr ? clients_->report(incident) : opening_.report(incident);
  }

  ContextOpening opening_;
  Clients* clients_ = nullptr;
  Credentials peer_;
  std::shared_ptr<Lease> lease_;
  mr::ProcessMemory* unreached_ = nullptr;
};

}  // namespace

std::pair<Owner, protocol::Open> read_open_request(const Message& request,
                                                   const Credentials& peer) {
  const auto hello = body_of<protocol::Open>(request);
  if (hello.version != protocol::Open::current_version) refuse(EPROTO);
  return {{peer.uid, static_cast<uint32_t>(peer.pid), hello.run, hello.process}, hello};
}

std::unique_ptr<Session> context_session(ContextOpening opening, const Credentials& peer) {
  return std::make_unique<ContextSession>(std::move(opening), peer);
}

}  // namespace uroce::emulator
