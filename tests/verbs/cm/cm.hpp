// Owners of rdma_cm channels and ids, their events, and the subcommands of cm-check.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <optional>

#include "tests/verbs/objects.hpp"

namespace check {

struct Address {
  Address(const std::string& host, uint16_t port);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
};

// A copy of an event that has been acknowledged.
struct Event {
  const char* name() const;
  void print() const;

  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  rdma_cm_id* listener;
  uint8_t responder_resources;
  uint8_t initiator_depth;
  std::vector<uint8_t> private_data;
};

class Channel {
 public:
  Channel();
  operator rdma_event_channel*() const { return channel_.get(); }
  int fd() const { return channel_->fd; }
  // Passes over TIMEWAIT_EXIT, which may come at any time or never.
  std::optional<Event> next(double seconds) const;
  Event expect(rdma_cm_event_type type) const;

 private:
  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel_;
};

int destroy_id_and_qp(rdma_cm_id* id);
using Id = Owned<rdma_cm_id, destroy_id_and_qp>;

constexpr uint32_t queue_depth = 16;
constexpr int resolve_ms = 2000;

Id make_id(const Channel& channel);
uint16_t port_of(rdma_cm_id* id);
void make_qp(rdma_cm_id* id, ibv_pd* pd, ibv_cq* cq, uint32_t receives = 1);
rdma_conn_param default_parameters();
// With rdma_cm's default, a dead peer is noticed only after many seconds.
void shorten_ack_timeout(rdma_cm_id* id);

// What a listener offers in its private data: big-endian address, rkey and length, packed.
struct Offer {
  static constexpr size_t size = 20;
  static Offer decode(const std::vector<uint8_t>& bytes);
  std::array<uint8_t, size> encode() const;

  uint64_t address;
  uint32_t rkey;
  uint64_t length;
};

// Makes SIGTERM and SIGINT set the flag that `stop_requested` reads.
void catch_stop_signals();
bool stop_requested();

struct Arguments {
  std::string host;
  uint16_t port = 0;
  bool reject = false;
  bool flush = false;
  uint64_t count = 0;
  uint64_t cycles = 0;
  uint64_t stream_seconds = 0;
  uint64_t hold = 0;
  uint32_t mix = 0;
  uint64_t seed = 1;
  std::string text;
};

Id listen_on(const Channel& channel, const Arguments& arguments);
void accept_with_offer(rdma_cm_id* id, const Region& region, rdma_conn_param parameters);

void serve(const Arguments& arguments);
void connect(const Arguments& arguments);
void connect_flush(const Arguments& arguments);
void serve_mix(const Arguments& arguments);
void connect_mix(const Arguments& arguments);
Cases option_cases(const std::string& host);
// The order of completions and events that uroce keeps, and Linux does not.
Cases order_cases(const std::string& host);
void watch();

}  // namespace check
