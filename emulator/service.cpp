#include "emulator/service.hpp"

#include "emulator/capture/capture.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/metrics/page.hpp"
#include "emulator/metrics/server.hpp"

namespace uroce::emulator {
namespace {

std::deque<Listener> listen_for(const ServeOptions& options) {
  std::deque<Listener> listeners;
  listeners.emplace_back(options.socket.empty() ? user_socket_name() : options.socket);
  if (options.socket.empty() && options.config.daemon.group && geteuid() == 0)
    listeners.emplace_back(system_socket_name);
  return listeners;
}

class Service {
 public:
  explicit Service(ServeOptions options)
      : listeners_(listen_for(options)),
        metrics_(loop_, options.config.daemon.metrics),
        daemon_(loop_, std::move(options), listeners_.front().name()) {}
  // The sessions go next, and no lcore may be using what they hold.
  ~Service() {
    daemon_.lcores().stop();
    for (Capture* capture : captures_) capture->leave_last_frames();
  }

  void run(const Callback& ready) {
    loop_.stop_on_signals();
    daemon_.start([&] {
      open_doors();
      ready();
    });
    loop_.run();
    daemon_.stop();
  }

 private:
  void open_doors() {
    using namespace std::chrono_literals;
    server_.emplace(
        loop_, daemon_.descriptors(), listeners_, daemon_.config().group,
        [this](protocol::Request kind, const Credentials& peer) { return session_for(kind, peer); },
        [this](const Incident& incident) { daemon_.journal().report(std::nullopt, incident); });
    metrics_.start([this](const auto& done) { make_metrics_page(daemon_, done); });
    loop_.survive_failures();
    if (!daemon_.is_on_demand()) return;
    // After a refusal it stays long enough for a person to ask why.
    daemon_.runs().stop_when_idle([this] { return server_->connection_count() != 0; },
                                  [this] { return daemon_.journal().has_entries() ? 20s : 5s; });
  }

  std::unique_ptr<Session> session_for(protocol::Request kind, const Credentials& peer) {
    if (kind == protocol::Request::json) return command_session(daemon_, captures_, peer);
    return kind == protocol::Request::open_context ? daemon_.context_session(peer)
                                                   : daemon_.channel_session(peer);
  }

  EventLoop loop_;
  std::deque<Listener> listeners_;
  MetricsServer metrics_;
  Daemon daemon_;
  Captures captures_;
  std::optional<Server> server_;
};

}  // namespace

void run_service(ServeOptions options, const Callback& ready) {
  Service(std::move(options)).run(ready);
}

}  // namespace uroce::emulator
