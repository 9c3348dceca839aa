#include "emulator/clients/clients.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/values.hpp"
#include "emulator/clients/client_memory.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

[[noreturn]] void refuse(int error) { throw std::system_error(error, std::generic_category()); }

verbs::PortInfo port_info(const PortState& state, std::array<uint8_t, 8> guid) {
  verbs::PortInfo info{guid, state.up, state.rdma_mtu(), state.speed_mbps};
  for (const PortAddress& address : state.gids)
    info.gids.push_back({address.cidr.ip, address.interface});
  return info;
}

// A socket's name is unique within one network namespace.
std::string identity_of(const std::string& socket) {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return std::to_string(geteuid()) + "-" + std::to_string(network.st_ino) + "-" +
         std::to_string(std::hash<std::string>{}(socket) % 100'000'000);
}

std::string command_of(uint32_t pid) {
  const Fd file(open(("/proc/" + std::to_string(pid) + "/cmdline").c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(256, '\0');
  text.resize(
      static_cast<size_t>(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0)));
  std::ranges::replace(text, '\0', ' ');
  return trimmed(text);
}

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

}  // namespace

std::pair<Owner, protocol::Open> read_open_request(const Message& request,
                                                   const Credentials& peer) {
  const auto hello = body_of<protocol::Open>(request);
  if (hello.version != protocol::Open::current_version) refuse(EPROTO);
  return {{peer.uid, static_cast<uint32_t>(peer.pid), hello.run, hello.process}, hello};
}

class Clients::ContextSession : public Session {
 public:
  ContextSession(Clients& clients, const Credentials& peer) : clients_(clients), peer_(peer) {}

  // An exec closes the connection with no goodbye. Peers then only see that the QPs have gone.
  ~ContextSession() override {
    if (!lease_) return;
    lease_->session = nullptr;
    const verbs::Context& context = lease_->open->context;
    if (was_ended || !clients_.lcores_.is_running() || context.regions.size() == 0 ||
        context.qps.size() == 0 || !has_memory(peer_.pid)) {
      return;
    }
    uint64_t address = 0;
    context.regions.each([&](const auto& region) { address = region.value.place.address; });
    clients_.report({.refusal = {Reason::memory_released, 0, address, 0, "exec"},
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
        clients_.report(incident_for(body_of<protocol::Complaint>(request), peer_));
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
    Lease(Clients& of, Handle handle) : clients(of), open(handle) {}
    Lease(const Lease&) = delete;
    ~Lease() { clients.close(open, closed); }

    void fail(const char* cause) const {
      if (session != nullptr) session->end_client(cause);
    }

    Clients& clients;
    Handle open;
    Callback closed = [] {};
    Session* session = nullptr;  // While the connection lasts.
  };

  void open(Message request, const Respond& respond) {
    Owner owner{peer_.uid, static_cast<uint32_t>(peer_.pid)};
    try {
      owner = read_open_request(request, peer_).first;
      auto memory = memory_of(owner, request.fds);
      unreached_ = memory.get();
      lease_ = std::make_shared<Lease>(clients_, clients_.open(owner, std::move(memory)));
    } catch (const verbs::Refused& refused) {
      clients_.report({.refusal = *refused.refusal, .owner = owner});
      refuse(refused.error);
    } catch (const std::system_error& error) {
      clients_.report(open_refused(peer_, shortage_of(error)));
      throw;
    }
    lease_->session = this;
    const auto reply = std::make_shared<Message>();
    reply->fds.push_back(lease_->open->context.arena.file().duplicate());
    reply->fds.push_back(lease_->open->wake.duplicate());
    clients_.lcores_.post(
        lease_->open->context.lcore,
        [source = &*lease_->open, &code = reply->code](Lcore& on) {
          try {
            on.add(*source);
          } catch (const std::exception&) {
            code = ENOMEM;
          }
        },
        [lease = lease_, reply, respond] {
          if (reply->code != 0) lease->fail("an lcore cannot watch its doorbell");
          respond(std::move(*reply));
        });
  }

  static const char* shortage_of(const std::system_error& error) {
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
    clients_.report(open_refused(peer_,
                                 "the daemon may not trace it, and it has no /proc/thread-self/mem "
                                 "to hand over, so its memory is out of reach"));
    refuse(EPERM);
  }

  void command(const Message& request, const Respond& respond) {
    unreached_ = nullptr;
    lease_->open->context.command(request.bytes, [lease = lease_, respond](verbs::Reply reply) {
      if (reply.failure) lease->fail(reply.failure->c_str());
      respond({static_cast<uint32_t>(reply.error), std::move(reply.bytes), std::move(reply.fds)});
    });
  }

  Clients& clients_;
  Credentials peer_;
  std::shared_ptr<Lease> lease_;
  mr::ProcessMemory* unreached_ = nullptr;
};

Clients::Open::Open(Clients& clients, const Owner& owner, unsigned lcore,
                    std::unique_ptr<mr::Memory> memory)
    // The arena, the eventfd, the client's memory and both ends of the event pipe.
    : descriptors(clients.descriptors_.take(owner.uid, 5)),
      context(clients, owner, lcore, std::move(memory)),
      wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"),
      command(command_of(owner.pid)),
      number(clients.free_number()) {}

Clients::Clients(EventLoop& loop, Descriptors& descriptors, Lcores& lcores, Interface& interface,
                 Neighbours& neighbours, Journal& journal, Faults& faults,
                 const std::string& device, const std::string& socket)
    : loop_(loop),
      descriptors_(descriptors),
      lcores_(lcores),
      interface_(interface),
      neighbours_(neighbours),
      journal_(journal),
      faults_(faults),
      port_(port_info(interface.state(), interface.state().mac.eui64())),
      tree_(identity_of(socket), device, interface.kernel_name(), port_) {}

std::unique_ptr<Session> Clients::context_session(const Credentials& peer) {
  return std::make_unique<ContextSession>(*this, peer);
}

Clients::Handle Clients::open(const Owner& owner, std::unique_ptr<mr::Memory> memory) {
  interface_.refresh();  // A program asks about the port first, and the link may just have come up.
  std::vector<size_t> load(lcores_.size());
  size_t own = 0;
  for (const Open& other : contexts_) {
    ++load[other.context.lcore];
    own += other.context.owner.uid == owner.uid ? 1 : 0;
  }
  if (own == contexts_per_user)
    throw verbs::Refused::quota(contexts_per_user, "open contexts for one user");
  const auto lcore = static_cast<unsigned>(std::ranges::min_element(load) - load.begin());
  return contexts_.emplace(contexts_.end(), *this, owner, lcore, std::move(memory));
}

uint32_t Clients::free_number() const {
  std::vector<bool> taken(contexts_.size() + 2);
  for (const Open& open : contexts_) {
    if (open.number < taken.size()) taken[open.number] = true;
  }
  return static_cast<uint32_t>(std::find(taken.begin() + 1, taken.end(), false) - taken.begin());
}

void Clients::close(Handle open, const Callback& closed) {
  lcores_.post(
      open->context.lcore,
      [source = &*open](Lcore& on) {
        on.remove(*source);
        source->context.withdraw(on.engine());
      },
      [this, open, closed] {
        open->context.release_qpns();
        contexts_.erase(open);
        closed();
      });
}

void Clients::on_port_change(const PortState& before) {
  const PortState& state = interface_.state();
  port_ = port_info(state, port_.guid);
  try {
    tree_.update(port_);
  } catch (const std::system_error& error) {
    log::warning(error.what());
  }
  const auto ip = [](const PortAddress& address) { return address.cidr.ip; };
  const bool same_gids = std::ranges::equal(state.gids, before.gids, {}, ip, ip);
  // Verbs has no event for the MTU. After PORT_ACTIVE, programs query the port again.
  const bool port_changed =
      state.up != before.up || (state.up && state.rdma_mtu() != before.rdma_mtu());
  for (const Open& open : contexts_) {
    if (port_changed)
      open.context.post_port_event(state.up ? AsyncEvent::port_active : AsyncEvent::port_error);
    if (!same_gids) open.context.post_port_event(AsyncEvent::gid_change);
  }
}

void Clients::on_lcore(unsigned lcore, std::function<void(transport::Engine&)> work,
                       std::function<void()> done) {
  lcores_.post(
      lcore, [work = std::move(work)](Lcore& on) { work(on.engine()); }, std::move(done));
}

void Clients::resolve(const Ip& source, const Ip& destination, const Owner& owner,
                      std::function<void(int, const wire::Path&)> done) {
  neighbours_.resolve(source, destination, owner, std::move(done));
}

std::shared_ptr<void> Clients::watch(int fd, const Owner& owner, std::function<void()> closed) {
  const auto watch = std::make_shared<std::pair<Descriptors::Lease, Waiter>>(
      std::piecewise_construct, std::tuple(descriptors_.take(owner.uid, 1)), std::tie(loop_, fd));
  watch->second.when_broken(std::move(closed));
  return watch;
}

Verdict Clients::claim_qpn(unsigned lcore, const Owner& owner, Qpn& qpn) {
  size_t& count = qps_by_user_[owner.uid];
  const auto claimed = count < qps_per_user ? lcores_.directory().claim_any(lcore) : std::nullopt;
  if (!claimed) return Refusal{Reason::quota_reached, qps_per_user, 0, 0, "QPs for one user"};
  ++count;
  qpn = *claimed;
  return std::nullopt;
}

void Clients::release_qpn(Qpn qpn, const Owner& owner) {
  --qps_by_user_[owner.uid];
  lcores_.directory().release(qpn);
}

}  // namespace uroce::emulator
