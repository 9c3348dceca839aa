// How a verbs device copes with many objects: what they cost to make, and what they do to speed.
#include <algorithm>
#include <array>
#include <fstream>

#include "bench/native/tool.hpp"
#include "bench/native/verbs_device.hpp"
#include "common/fd.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce run -- uroce-scale [OPTION]...
Keeps 8-byte Writes in flight on some QPs, checks every one's bytes, and prints JSON.
  --busy N       QPs that write, each to a peer QP of its own [1]
  --idle N       connected QPs that do nothing [0]
  --seconds S    stop after this long [1]
  --objects N    instead, time the making of this many regions and QPs, and connecting the QPs
  --daemon PID   with --objects, count this process's memory too
)";

constexpr uint32_t depth = VerbsDevice::queue_depth;
constexpr uint32_t batch = 32;  // Writes for each post and each completion.
constexpr double patience_seconds = 20;

using Qps = std::vector<Handle<ibv_qp>>;

Qps add_qps(const VerbsDevice& device, size_t count) {
  Qps qps;
  qps.reserve(count);
  while (qps.size() < count) qps.push_back(device.add_qp());
  return qps;
}

void join_in_pairs(const VerbsDevice& device, const Qps& qps) {
  for (size_t i = 0; i + 1 < qps.size(); i += 2) device.join(qps[i].get(), qps[i + 1].get());
}

// Each QP has `depth` words at the source and at the target, and each Write carries a new number.
class Writers {
 public:
  Writers(const VerbsDevice& device, size_t count)
      : source_(count * depth),
        target_(count * depth),
        source_region_(device.add_region(source_)),
        target_region_(device.add_region(target_)),
        qps_(add_qps(device, 2 * count)) {
    join_in_pairs(device, qps_);
  }

  size_t words() const { return source_.size(); }

  void post(size_t first) {
    std::array<ibv_sge, batch> sges;
    std::array<ibv_send_wr, batch> requests{};
    for (size_t i = 0; i < batch; ++i) {
      source_[first + i] = ++serial_;
      sges[i] = {address_of(source_[first + i]), sizeof(uint64_t), source_region_->lkey};
      ibv_send_wr& request = requests[i];
      request.sg_list = &sges[i];
      request.num_sge = 1;
      request.opcode = IBV_WR_RDMA_WRITE;
      request.wr.rdma = {address_of(target_[first + i]), target_region_->rkey};
      if (i != 0) requests[i - 1].next = &request;
    }
    requests.back().wr_id = first;
    requests.back().send_flags = IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    errno = ibv_post_send(qps_[first / depth * 2].get(), requests.data(), &refused);
    if (errno != 0) throw_errno("ibv_post_send");
  }

  void check(const ibv_wc& completion) const {
    if (completion.status != IBV_WC_SUCCESS) {
      throw std::runtime_error(std::string("a Write failed: ") +
                               ibv_wc_status_str(completion.status));
    }
    if (!std::ranges::equal(std::span(source_).subspan(completion.wr_id, batch),
                            std::span(target_).subspan(completion.wr_id, batch))) {
      throw std::runtime_error("a Write completed, but its bytes are not at the target");
    }
  }

 private:
  static uint64_t address_of(const uint64_t& word) { return reinterpret_cast<uint64_t>(&word); }

  std::vector<uint64_t> source_;
  std::vector<uint64_t> target_;
  Handle<ibv_mr> source_region_;
  Handle<ibv_mr> target_region_;
  Qps qps_;
  uint64_t serial_ = 0;
};

void measure_writes(size_t busy, size_t idle, double seconds) {
  const VerbsDevice device(static_cast<int>(busy * depth / batch));
  const Qps bystanders = add_qps(device, idle);
  join_in_pairs(device, bystanders);
  Writers writers(device, busy);

  const Stopwatch watch;
  size_t in_flight = 0;
  for (size_t first = 0; first < writers.words(); first += batch, ++in_flight) writers.post(first);
  double writes = 0;
  for (double last_progress = 0; in_flight != 0;) {
    std::array<ibv_wc, 16> completions;
    const int count = ibv_poll_cq(device.cq(), completions.size(), completions.data());
    const double now = watch.seconds();
    if (count > 0) last_progress = now;
    if (count < 0 || now - last_progress > patience_seconds) {
      throw std::runtime_error("the Writes stopped completing");
    }
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      writers.check(completion);
      writes += batch;
      if (now < seconds) {
        writers.post(completion.wr_id);
      } else {
        --in_flight;
      }
    }
  }
  print_result({{"requests", writes}, {"requests_per_second", writes / watch.seconds()}});
}

// Pages that two processes share count half for each.
double resident_bytes(const std::string& pid) {
  std::ifstream file("/proc/" + pid + "/smaps_rollup");
  double kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "Pss:" && file >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("cannot read the memory use of process " + pid);
}

void measure_objects(size_t count, uint64_t daemon) {
  const auto memory = [&] {
    return resident_bytes("self") + (daemon != 0 ? resident_bytes(std::to_string(daemon)) : 0);
  };
  const auto cost_of = [&](const auto& step) {
    const double before = memory();
    const Stopwatch watch;
    step();
    const double seconds = watch.seconds();
    return std::pair{seconds, memory() - before};
  };
  const VerbsDevice device(1);
  std::vector<uint64_t> words(count);
  std::vector<Handle<ibv_mr>> regions;
  Qps qps;
  const auto [register_seconds, register_bytes] = cost_of([&] {
    for (uint64_t& word : words) regions.push_back(device.add_region({&word, 1}));
  });
  const auto [create_seconds, create_bytes] = cost_of([&] { qps = add_qps(device, count); });
  const auto [connect_seconds, connect_bytes] = cost_of([&] { join_in_pairs(device, qps); });
  print_result({{"register_seconds", register_seconds},
                {"register_bytes", register_bytes},
                {"create_seconds", create_seconds},
                {"create_bytes", create_bytes},
                {"connect_seconds", connect_seconds},
                {"connect_bytes", connect_bytes}});
}

void run(const Arguments& arguments) {
  constexpr uint64_t most = 16384;
  if (arguments.has("--objects")) {
    measure_objects(arguments.number("--objects", 0, 2, most), arguments.number("--daemon", 0));
  } else {
    measure_writes(arguments.number("--busy", 1, 1, most / 2),
                   arguments.number("--idle", 0, 0, most), arguments.seconds(1));
  }
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
