#include "tests/sim/incast/incast.hpp"

#include <random>
#include <stdexcept>

#include "tests/sim/rig/station.hpp"

namespace uroce::incast {
namespace {

// Those of perftest's bandwidth tests.
constexpr uint32_t message_bytes = 65536;
constexpr uint32_t queue_depth = 127;
constexpr uint8_t outstanding_reads = 16;

// One sender's messages to the receiver, on a QP whose send queue is kept full.
class Stream {
 public:
  Stream(rig::Station& sender, rig::Station& receiver, const Options& options, Time start)
      : starts_at(start),
        requester_(options.reads ? receiver : sender),
        qp_(requester_.add_qp({.depth = queue_depth})) {
    rig::Station& responder = options.reads ? sender : receiver;
    rig::Qp& peer = responder.add_qp();
    qp::Attributes attributes = rig::default_attributes;
    attributes.mtu = options.mtu;
    attributes.max_rd_atomic = attributes.max_dest_rd_atomic = outstanding_reads;
    attributes.dest_qpn = peer.qpn();
    requester_.bring_up(qp_, attributes, rig::path_between(requester_.number, responder.number));
    attributes.dest_qpn = qp_.qpn();
    responder.bring_up(peer, attributes, rig::path_between(responder.number, requester_.number));
    message_ = {.opcode = options.reads ? WrOpcode::read : WrOpcode::write,
                .sges = {{0, message_bytes, key_of(requester_)}},
                .rkey = key_of(responder)};
  }

  void top_up() {
    for (const Completion& completion : qp_.send_cq.poll()) {
      if (completion.status != WcStatus::success)
        throw std::runtime_error(std::string("a QP failed: ") +
                                 describe(qp_.endpoint.qp.cause()->refusal.reason).id);
    }
    while (!qp_.send_ring.is_full()) requester_.post(qp_, message_);
  }

  uint64_t take_bytes() {
    if (memory_.written_wrong != 0) throw std::runtime_error("a wrong byte has landed");
    return std::exchange(memory_.written_right, 0);
  }

  const Time starts_at;

 private:
  Rkey key_of(rig::Station& station) {
    return station.add_region(0, message_bytes, rig::all_rights, &memory_).key;
  }

  rig::EndlessMemory memory_;
  rig::Station& requester_;
  rig::Qp& qp_;
  rig::Wr message_;
};

class Incast {
 public:
  explicit Incast(const Options& options)
      : options_(options), random_(options.seed), machine_(1, options.fabric, options.seed) {
    if (options.lateness != Duration{}) machine_.set_lateness(options.lateness);
    const rig::StationOptions on_switch{.on_switch = true,
                                        .tuning = {.congestion = options.congestion}};
    for (unsigned i = 0; i <= options.senders; ++i)
      stations_.emplace_back(i + 1, 0, machine_, on_switch);
    for (unsigned i = 0; i < options.senders; ++i)
      streams_.emplace_back(stations_[i + 1], receiver(), options, Time{options.stagger * i});
  }

  Sample run_until(Time end) {
    const Time start = machine_.now;
    const nic::QueueCounters before = receiver().queue();
    double byte_nanoseconds = 0;
    while (machine_.now < end) {
      const Time next = std::min(step(), end);
      byte_nanoseconds += static_cast<double>(receiver().queue().depth) *
                          static_cast<double>((next - machine_.now).count());
      machine_.now = next;
    }
    Sample sample{end, {}, receiver().queue()};
    for (Stream& stream : streams_) sample.bytes.push_back(stream.take_bytes());
    sample.queue.depth =
        static_cast<uint64_t>(byte_nanoseconds / static_cast<double>((end - start).count()));
    sample.queue.marks -= before.marks;
    sample.queue.pauses -= before.pauses;
    sample.queue.drops -= before.drops;
    return sample;
  }

 private:
  rig::Station& receiver() { return stations_.front(); }

  // Returns when the next step is due.
  Time step() {
    machine_.step();
    for (rig::Station& station : stations_) station.cables.front().sent.clear();
    Time next = never;
    for (Stream& stream : streams_) {
      if (stream.starts_at <= machine_.now) {
        stream.top_up();
      } else {
        next = std::min(next, stream.starts_at);
      }
    }
    next = std::min(next, machine_.deadline());
    if (next <= machine_.now || next == never) return std::max(next, machine_.now);
    return next + Duration(random_() % (options_.lateness.count() + 1));
  }

  const Options& options_;
  std::mt19937_64 random_;
  rig::Machine machine_;
  std::deque<rig::Station> stations_;
  std::deque<Stream> streams_;
};

}  // namespace

std::vector<Sample> simulate(const Options& options) {
  Incast incast(options);
  std::vector<Sample> samples;
  for (Time end{options.interval}; end <= Time{options.duration}; end += options.interval)
    samples.push_back(incast.run_until(end));
  return samples;
}

}  // namespace uroce::incast
