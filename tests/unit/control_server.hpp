// A real event loop and control server on a socket of their own, with clients in the same thread.
#pragma once

#include <algorithm>
#include <array>

#include "emulator/server/server.hpp"

namespace uroce::test {

struct ControlServer {
  using Handler = std::function<void(emulator::Message, emulator::Respond)>;

  struct Session final : emulator::Session {
    explicit Session(ControlServer& of) : owner(of) {}
    void on_request(emulator::Message request, emulator::Respond respond) override {
      owner.handler(std::move(request), std::move(respond));
    }

    ControlServer& owner;
  };

  // Every session's requests go to `each`.
  explicit ControlServer(Handler each) : handler(std::move(each)) {
    const auto report = [this](const Incident& incident) { incidents.push_back(incident); };
    listeners.emplace_back("@uroce-test/" + std::to_string(getpid()));
    descriptors.emplace(report);
    server.emplace(
        loop, *descriptors, listeners, std::nullopt,
        [this](protocol::Request, const emulator::Credentials&) {
          return std::make_unique<Session>(*this);
        },
        report);
  }

  static std::string request(protocol::Request kind, const std::string& body) {
    const protocol::Header header{static_cast<uint32_t>(kind), static_cast<uint32_t>(body.size())};
    return std::string(bytes_of(header).begin(), bytes_of(header).end()) + body;
  }

  // Each client sends its bytes. Returns what each got, once the server has closed them all.
  std::vector<std::string> serve(const std::vector<std::string>& streams) {
    std::vector<Fd> clients;
    for (const std::string& stream : streams) {
      const Fd& client = clients.emplace_back(emulator::connect_to(listeners[0].name()));
      send(client.get(), stream.data(), stream.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      shutdown(client.get(), SHUT_WR);
    }
    std::vector<std::string> got(streams.size());
    emulator::Callback receive = [&] {
      bool all_closed = true;
      for (size_t i = 0; i < clients.size(); ++i) {
        std::array<char, 4096> block;
        const ssize_t count = recv(clients[i].get(), block.data(), block.size(), MSG_DONTWAIT);
        if (count > 0) got[i].append(block.data(), static_cast<size_t>(count));
        if (count > 0 || (count < 0 && errno == EAGAIN)) all_closed = false;
      }
      all_closed && server->connection_count() == 0 ? loop.stop() : loop.defer(receive);
    };
    loop.defer(receive);
    emulator::Timer deadline(loop);
    deadline.after(std::chrono::seconds(30), [this] { loop.stop(); });
    loop.run();
    return got;
  }

  size_t count(Reason reason) const {
    return std::ranges::count(incidents, reason,
                              [](const Incident& incident) { return incident.refusal.reason; });
  }

  Handler handler;
  std::vector<Incident> incidents;
  emulator::EventLoop loop;
  std::deque<emulator::Listener> listeners;
  std::optional<emulator::Descriptors> descriptors;
  std::optional<emulator::Server> server;
};

}  // namespace uroce::test
