#include "tests/unit/control_server.hpp"

#include "tests/unit/catch.hpp"

namespace uroce::test {
namespace {

using emulator::Message;
using emulator::Respond;
using protocol::Request;

std::string ask(const std::string& body) { return ControlServer::request(Request::json, body); }
std::string reply(int error = 0) { return ControlServer::request(static_cast<Request>(error), ""); }

// Each request's body says how it is to be served.
struct Rig {
  void serve(const Message& request, const Respond& respond) {
    const std::string how(request.bytes.begin(), request.bytes.end());
    const auto fail = [respond] { throw std::out_of_range("a bug"); };
    if (how == "at once") fail();
    if (how == "deferred") return control.loop.defer(fail);
    if (how == "in a timer") return timer.after({}, [fail] { fail(); });
    if (how == "by forgetting") return;
    if (how == "with a task out") {
      control.loop.defer([this, respond] {
        sessions_seen_by_task = control.server->connection_count();
        respond({});
      });
      fail();
    }
    if (how == "with an errno") throw std::system_error(EBUSY, std::generic_category());
    respond({});
  }

  ControlServer control{
      [this](const Message& request, const Respond& respond) { serve(request, respond); }};
  emulator::Timer timer{control.loop};
  size_t sessions_seen_by_task = 0;
};

TEST_CASE("an exception in one client's request ends that client alone", "[control]") {
  const std::string how =
      GENERATE("at once", "deferred", "in a timer", "by forgetting", "with a task out");
  Rig rig;
  rig.control.loop.survive_failures();
  const auto got = rig.control.serve({ask("") + ask(how) + ask(""), ask("") + ask("") + ask("")});
  CHECK(got[0] == reply());
  CHECK(got[1] == reply() + reply() + reply());
  CHECK(rig.control.count(Reason::client_ended) == 1);
  CHECK(rig.control.incidents.at(0).owner.uid == geteuid());
  CHECK(rig.control.server->connection_count() == 0);
}

TEST_CASE("an ended client's session outlasts the task that it has out", "[control]") {
  Rig rig;
  rig.control.serve({ask("with a task out")});
  CHECK(rig.sessions_seen_by_task == 1);
}

TEST_CASE("a system error is the request's reply, and the client goes on", "[control]") {
  Rig rig;
  CHECK(rig.control.serve({ask("with an errno") + ask("")})[0] == reply(EBUSY) + reply());
  CHECK(rig.control.incidents.empty());
}

TEST_CASE("a first request of an unknown kind is refused with a reason", "[control]") {
  Rig rig;
  CHECK(rig.control.serve({ControlServer::request(Request{99}, "")})[0] == reply(EPROTO));
  CHECK(rig.control.count(Reason::open_refused) == 1);
}

TEST_CASE("an exception before the daemon serves stops it", "[control]") {
  emulator::EventLoop loop;
  loop.defer([] { throw std::invalid_argument("a bad config"); });
  CHECK_THROWS_AS(loop.run(), std::invalid_argument);
}

}  // namespace
}  // namespace uroce::test
