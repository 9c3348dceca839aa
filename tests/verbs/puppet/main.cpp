// verbs-puppet: one RC QP that obeys lines on standard input, and prints every completion and
// event. It only ever polls. At the end of its input it destroys everything and exits.
//
//   connect IP QPN TIMEOUT [SERVICE_LEVEL] | receive ID LENGTH | send ID LENGTH
//   write ID ADDRESS RKEY LKEY | read ID LENGTH | peek | scribble SEED | guess-handles
#include <arpa/inet.h>

#include <iostream>
#include <sstream>

#include "tests/verbs/check/link.hpp"
#include "tests/verbs/newer.hpp"
#include "tests/verbs/puppet/mischief.hpp"

namespace check {
namespace {

class Puppet {
 public:
  explicit Puppet(int more_access) : more_access_(more_access) {
    region_.set_word(0, end_.qp->qp_num);
    say("ready %u %lu %u", end_.qp->qp_num, region_.address(), region_.mr->rkey);
  }

  void obey(const std::string& line) {
    std::istringstream words(line);
    const auto word = [&] {
      std::string text;
      words >> text;
      return text;
    };
    const std::string verb = word();
    const std::string ip = verb == "connect" ? word() : "";
    std::vector<uint64_t> numbers;
    for (std::string text; !(text = word()).empty();) numbers.push_back(parse_number(text));
    const auto small = [&](size_t index) { return static_cast<uint32_t>(numbers.at(index)); };

    if (verb == "connect") {
      connect(ip, small(0), static_cast<uint8_t>(small(1)),
              static_cast<uint8_t>(numbers.size() > 2 ? small(2) : 0));
    } else if (verb == "receive") {
      post_receive(end_.qp, region_.sge(0, small(1)), small(0));
    } else if (verb == "send") {
      post(end_.qp, request(IBV_WR_SEND, region_.sge(0, small(1)), small(0)));
    } else if (verb == "read") {
      post(end_.qp, request(IBV_WR_RDMA_READ, region_.sge(0, small(1)), small(0)));
    } else if (verb == "write") {
      const ibv_sge sge{region_.address(), 8, small(3)};
      post(end_.qp, aimed(request(IBV_WR_RDMA_WRITE, sge, small(0)), numbers.at(1), small(2)));
    } else if (verb == "peek") {
      say("word %lu", region_.word(0));
    } else if (verb == "scribble") {
      scribble_on_a_new_context(small(0));
    } else if (verb == "guess-handles") {
      say("accepted %u", guess_handles_in_a_new_context());
    } else {
      fail("no such command: " + line);
    }
    say("done");
  }

  void report() {
    for (ibv_cq* cq : std::initializer_list<ibv_cq*>{end_.sends, end_.receives}) {
      for (ibv_wc wc{}; ibv_poll_cq(cq, 1, &wc) == 1;)
        say("completion %lu %d", wc.wr_id, wc.status);
    }
    ibv_async_event event{};
    if (readable(device_.context->async_fd, 0) &&
        ibv_get_async_event(device_.context, &event) == 0) {
      say("event %d", event.event_type);
      ibv_ack_async_event(&event);
    }
  }

 private:
  // Both first PSNs are 100.
  void connect(const std::string& ip, uint32_t qpn, uint8_t timeout, uint8_t service_level) {
    Transition rtr = end_.to_rtr(qpn);
    Transition rts = end_.to_rts();
    expect(inet_pton(AF_INET6, ("::ffff:" + ip).c_str(), &rtr.attr.ah_attr.grh.dgid) == 1,
           "not an IPv4 address");
    rtr.attr.rq_psn = rts.attr.sq_psn = 100;
    rts.attr.timeout = timeout;
    rtr.attr.ah_attr.sl = service_level;
    must(end_.to_init().apply(end_.qp), "moving to INIT");
    must(rtr.apply(end_.qp), "moving to RTR");
    must(rts.apply(end_.qp), "moving to RTS");
  }

  int more_access_;
  Device device_;
  Region region_{device_.pd, 65536, all_access | more_access_};
  End end_{device_, {.access = remote_access | access_flush}};
};

}  // namespace
}  // namespace check

int main(int argc, char** argv) {
  try {
    std::ios::sync_with_stdio(false);
    const bool flushes = argc > 1 && std::string(argv[1]) == "--flushable";
    check::Puppet puppet(flushes ? check::access_flush : 0);
    for (std::string line;; puppet.report()) {
      if (std::cin.rdbuf()->in_avail() <= 0 && !check::readable(0, 0.002)) continue;
      if (!std::getline(std::cin, line)) return 0;
      puppet.obey(line);
    }
  } catch (const std::exception& error) {
    check::say("FAIL %s", error.what());
    return 1;
  }
}
