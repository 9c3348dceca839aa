#include "emulator/clients/clients.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "emulator/config/values.hpp"
#include "emulator/diagnostics/log.hpp"
#include "mr/process_memory.hpp"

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

// The pid in the path is that of the client's own /proc, which may be another pid namespace's.
// So only a client that is as trusted as the daemon may differ there.
bool is_own_memory(const Fd& file, const Credentials& peer) {
  struct statfs system {};
  std::error_code ignored;
  const auto path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file.get()), ignored);
  return path.filename() == "mem" &&
         (peer.is_trusted() || path.parent_path().filename() == std::to_string(peer.pid)) &&
         fstatfs(file.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Another user's memory is reached only through the file that they opened, so that a daemon with
// privilege never reaches memory on a client's word.
std::unique_ptr<mr::Memory> memory_of(const Credentials& peer, std::vector<Fd>& fds) {
  const pid_t pid = peer.uid == geteuid() ? peer.pid : 0;
  Fd file = !fds.empty() && is_own_memory(fds[0], peer) ? std::move(fds[0]) : Fd();
  if (pid == 0 && !file) refuse(EPERM);
  return std::make_unique<mr::ProcessMemory>(pid, std::move(file));
}

}  // namespace

std::pair<Owner, protocol::Open> read_open_request(const Message& request,
                                                   const Credentials& peer) {
  if (request.bytes.size() < sizeof(protocol::Open)) refuse(EPROTO);
  const auto hello = load<protocol::Open>(request.bytes.data());
  if (hello.version != protocol::Open::current_version) refuse(EPROTO);
  return {{peer.uid, static_cast<uint32_t>(peer.pid), hello.run, hello.process}, hello};
}

class Clients::ContextSession : public Session {
 public:
  ContextSession(Clients& clients, const Credentials& peer) : clients_(clients), peer_(peer) {}

  void on_request(Message request, Respond respond) override {
    const auto kind = static_cast<protocol::Request>(request.code);
    if (kind == protocol::Request::open_context && !lease_)
      return open(std::move(request), respond);
    if (!lease_) refuse(EPROTO);
    if (kind == protocol::Request::close) {
      lease_->closed = [respond] { respond({}); };
      return lease_.reset();
    }
    if (kind != protocol::Request::command) refuse(EPROTO);
    lease_->open->context.command(request.bytes, [lease = lease_, respond](verbs::Reply reply) {
      respond({static_cast<uint32_t>(reply.error), std::move(reply.bytes), std::move(reply.fds)});
    });
  }

 private:
  // The context closes once neither the connection nor a command needs it.
  struct Lease {
    Lease(Clients& of, Handle handle) : clients(of), open(handle) {}
    Lease(const Lease&) = delete;
    ~Lease() { clients.close(open, closed); }

    Clients& clients;
    Handle open;
    Callback closed = [] {};
  };

  void open(Message request, const Respond& respond) {
    const Owner owner = read_open_request(request, peer_).first;
    lease_ = std::make_shared<Lease>(clients_, clients_.open(owner, memory_of(peer_, request.fds)));
    Message reply;
    reply.fds.push_back(lease_->open->context.arena.file().duplicate());
    reply.fds.push_back(lease_->open->wake.duplicate());
    respond(std::move(reply));
  }

  Clients& clients_;
  Credentials peer_;
  std::shared_ptr<Lease> lease_;
};

Clients::Open::Open(Clients& clients, const Owner& owner, unsigned lcore,
                    std::unique_ptr<mr::Memory> memory)
    // The arena, the eventfd, the client's memory and both ends of the event pipe.
    : descriptors(clients.descriptors_.take(owner.uid, 5)),
      context(clients, owner, lcore, std::move(memory)),
      wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"),
      command(command_of(owner.pid)) {}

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
  if (own == contexts_per_user) {
    report(
        {.refusal = {Reason::quota_reached, contexts_per_user, 0, 0, "open contexts for one user"},
         .owner = owner});
    refuse(ENOMEM);
  }
  const auto lcore = static_cast<unsigned>(std::ranges::min_element(load) - load.begin());
  const auto open = contexts_.emplace(contexts_.end(), *this, owner, lcore, std::move(memory));
  lcores_.post(lcore, [source = &*open](Lcore& on) { on.add(*source); });
  return open;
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
