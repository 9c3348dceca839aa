// cm-check connect: clients that write to the region which a listener offers.
#include <unistd.h>

#include <algorithm>

#include "tests/verbs/cm/cm.hpp"

namespace check {
namespace {

// Longer than the CM's own retries, so that UNREACHABLE is seen.
constexpr double cm_patience = 120;
constexpr size_t chunk = 16384;

struct Connection {
  Id id;
  Offer offer;
};

class Client {
 public:
  Client(const Arguments& arguments, bool verbose)
      : server_(arguments.host, arguments.port), verbose_(verbose) {}

  Connection open() {
    Id id = make_id(channel);
    must(rdma_resolve_addr(id, nullptr, server_.get(), resolve_ms), "rdma_resolve_addr");
    await(RDMA_CM_EVENT_ADDR_RESOLVED);
    must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
    await(RDMA_CM_EVENT_ROUTE_RESOLVED);
    if (!buffer) {
      pd = Pd(ibv_alloc_pd(id->verbs), "ibv_alloc_pd");
      cq = make_cq(id->verbs, 2 * queue_depth);
      buffer = std::make_unique<Region>(pd, 2 * chunk);
    }
    make_qp(id, pd, cq);
    shorten_ack_timeout(id);
    rdma_conn_param parameters = default_parameters();
    must(rdma_connect(id, &parameters), "rdma_connect");
    const Offer offer = Offer::decode(await(RDMA_CM_EVENT_ESTABLISHED).private_data);
    if (verbose_) say("region 0x%lx rkey 0x%x length %lu", offer.address, offer.rkey, offer.length);
    expect(offer.length > 0, "the listener offers no region");
    return {std::move(id), offer};
  }

  void close(Connection& connection) {
    must(rdma_disconnect(connection.id), "rdma_disconnect");
    await(RDMA_CM_EVENT_DISCONNECTED);
    connection.id.reset();
  }

  void transfer(const Connection& to, ibv_wr_opcode opcode, const ibv_sge& sge, size_t offset) {
    post(to.id->qp, aimed(request(opcode, sge), to.offer.address + offset, to.offer.rkey));
    expect_completion(cq);
  }

  // Each process has its own place in the region's second quarter, so clients can run at once.
  void write_and_read_back(const Connection& to, uint64_t seed) {
    const size_t length = std::min<size_t>(32, to.offer.length / 2);
    const size_t places = std::max<size_t>(1, to.offer.length / 4 / 32);
    const size_t offset = to.offer.length / 4 + getpid() % places * length;
    buffer->fill(seed);
    transfer(to, IBV_WR_RDMA_WRITE, buffer->sge(0, length), offset);
    transfer(to, IBV_WR_RDMA_READ, buffer->sge(chunk, length), offset);
    expect_bytes(buffer->part(chunk, length), buffer->part(0, length));
  }

  Channel channel;
  Pd pd;
  Cq cq;
  std::unique_ptr<Region> buffer;

 private:
  Event await(rdma_cm_event_type type) {
    const auto event = channel.next(cm_patience);
    if (event && (verbose_ || event->type != type)) event->print();
    if (!event || event->type != type) fail(std::string("no ") + rdma_event_str(type));
    return *event;
  }

  Address server_;
  bool verbose_;
};

void cycle(Client& client, uint64_t count) {
  const double started = now();
  for (uint64_t i = 0; i < count; ++i) {
    Connection connection = client.open();
    client.write_and_read_back(connection, i);
    client.close(connection);
  }
  say("cycles %lu connections_per_second %.1f", count,
      static_cast<double>(count) / (now() - started));
}

void hold(Client& client, uint64_t count) {
  const double started = now();
  std::vector<Connection> connections;
  while (connections.size() < count) connections.push_back(client.open());
  say("held %lu seconds %.3f", count, now() - started);
  for (uint64_t i = 0; i < count; ++i) client.write_and_read_back(connections[i], i);
  for (Connection& connection : connections) client.close(connection);
  say("released %lu", count);
}

void write_text(Client& client, const std::string& text) {
  Connection connection = client.open();
  expect(text.size() <= std::min(chunk, connection.offer.length), "the text is too long");
  std::copy(text.begin(), text.end(), client.buffer->bytes.begin());
  client.transfer(connection, IBV_WR_RDMA_WRITE, client.buffer->sge(0, text.size()), 0);
  say("wrote %zu", text.size());
  client.close(connection);
}

// Keeps Writes to the region's second half outstanding, and accounts for every one.
class Stream {
 public:
  explicit Stream(Client& client) : client_(client), connection_(client.open()) {}

  void run(double seconds) {
    const double end = now() + seconds;
    double report_at = 0;
    while (now() < end && healthy() && !stop_requested()) {
      while (healthy() && posted_ - completed_ < queue_depth) post_one();
      wait_until([this] { return reap(); }, quiet);
      if (now() < report_at) continue;
      say("progress %lu", completed_ - failed_);
      report_at = now() + 0.25;
      read_event(0);
    }
    finish();
  }

 private:
  bool healthy() const { return failed_ == 0 && !refused_ && !disconnected_; }

  void post_one() {
    const Offer& offer = connection_.offer;
    const ibv_sge sge = client_.buffer->sge(0, std::min(chunk, offer.length / 2));
    const int error =
        try_post(connection_.id->qp, aimed(request(IBV_WR_RDMA_WRITE, sge, posted_),
                                           offer.address + offer.length / 2, offer.rkey));
    if (error == 0) {
      ++posted_;
    } else {
      say("post refused: errno %d", error);
      refused_ = true;
    }
  }

  bool reap() {
    const uint64_t before = completed_;
    ibv_wc wc{};
    while (ibv_poll_cq(client_.cq, 1, &wc) == 1) {
      expect_eq(wc.wr_id, completed_++, "the next completion's wr_id");
      if (wc.status != IBV_WC_SUCCESS && failed_++ == 0) {
        say("first error: %s", ibv_wc_status_str(wc.status));
      }
    }
    return completed_ != before;
  }

  void read_event(double seconds) {
    try {
      const auto event = client_.channel.next(seconds);
      if (!event) return;
      event->print();
      disconnected_ |= event->type == RDMA_CM_EVENT_DISCONNECTED;
    } catch (const std::runtime_error& error) {
      say("%s", error.what());  // the channel dies with the device
    }
  }

  void finish() {
    // A failure may outrun the peer's DREQ. Disconnecting now would hide whether it comes.
    if (!healthy() && !disconnected_) read_event(5);
    const bool by_peer = disconnected_;
    if (by_peer) rdma_disconnect(connection_.id);
    wait_until([this] {
      reap();
      return completed_ >= posted_;
    });
    if (healthy()) {
      must(rdma_disconnect(connection_.id), "rdma_disconnect");
      read_event(cm_patience);
    }
    wait_until([this] { return reap(); }, quiet);
    say("posted %lu completed %lu failed %lu disconnected %s", posted_, completed_, failed_,
        by_peer         ? "peer"
        : disconnected_ ? "self"
                        : "no");
    // The provider queues a request before it asks the device, so a refused one may be flushed.
    expect(completed_ == posted_ || (refused_ && completed_ == posted_ + 1),
           "not every work request completed exactly once");
    say("every work request completed exactly once");
  }

  Client& client_;
  Connection connection_;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t failed_ = 0;
  bool refused_ = false;
  bool disconnected_ = false;
};

}  // namespace

void connect(const Arguments& arguments) {
  Client client(arguments, arguments.cycles == 0 && arguments.hold == 0);
  if (arguments.hold != 0) {
    hold(client, arguments.hold);
  } else if (arguments.stream_seconds != 0) {
    Stream stream(client);
    catch_stop_signals();
    stream.run(static_cast<double>(arguments.stream_seconds));
  } else if (!arguments.text.empty()) {
    write_text(client, arguments.text);
  } else {
    cycle(client, std::max<uint64_t>(arguments.cycles, 1));
  }
}

}  // namespace check
