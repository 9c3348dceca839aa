// cm-check serve: accepts connections, and offers each the same region.
#include <algorithm>
#include <cctype>
#include <map>

#include "tests/verbs/cm/cm.hpp"
#include "tests/verbs/newer.hpp"

namespace check {
namespace {

struct Target {
  Target(ibv_context* context, int access)
      : pd(ibv_alloc_pd(context), "ibv_alloc_pd"),
        cq(make_cq(context, 1)),
        region(pd, 1 << 20, access) {}

  Pd pd;
  Cq cq;
  Region region;
};

void accept(rdma_cm_id* id, const Target& target) {
  make_qp(id, target.pd, target.cq);
  accept_with_offer(id, target.region, default_parameters());
}

void print_text(Bytes bytes) {
  const auto end = std::find_if_not(bytes.begin(), bytes.end(), [](int c) { return isprint(c); });
  if (end != bytes.begin()) say("text %s", std::string(bytes.begin(), end).c_str());
}

}  // namespace

void serve(const Arguments& arguments) {
  catch_stop_signals();
  const Channel channel;
  const Id listener = listen_on(channel, arguments);

  std::unique_ptr<Target> target;  // a wildcard listener has no device until a request comes
  std::map<rdma_cm_id*, Id> connections;
  uint64_t ended = 0;
  while (!stop_requested() && (arguments.count == 0 || ended < arguments.count)) {
    const auto event = channel.next(quiet);
    if (!event) continue;
    event->print();
    if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) fail("the device is gone");
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      Id id(event->id, "the request's id");
      if (arguments.reject) {
        must(rdma_reject(id, nullptr, 0), "rdma_reject");
        ++ended;
        continue;
      }
      if (!target)
        target = std::make_unique<Target>(id->verbs,
                                          all_access | (arguments.flush ? access_flush_global : 0));
      try {
        accept(id, *target);
        connections.emplace(event->id, std::move(id));
      } catch (const std::runtime_error& error) {
        say("not accepted: %s", error.what());  // the peer may have given up already
      }
    } else if (event->type == RDMA_CM_EVENT_DISCONNECTED) {
      rdma_disconnect(event->id);
      connections.erase(event->id);
      ++ended;
    } else if (event->type != RDMA_CM_EVENT_ESTABLISHED) {
      connections.erase(event->id);
    }
  }
  if (target) print_text(target->region.bytes);
  say("served %lu open %zu", ended, connections.size());
}

}  // namespace check
