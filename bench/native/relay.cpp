// The floor for latency between two programs: a device in a third process that hears a doorbell,
// makes the copies and sets a flag. It has no queues, packets, checks or timers.
#include <sys/eventfd.h>

#include <atomic>

#include "bench/native/child.hpp"
#include "bench/native/tool.hpp"
#include "dpdk/scheduling.hpp"
#include "mr/process_memory.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce-relay [OPTION]...
Carries one 8-byte message at a time between two processes, with the daemon's copies and nothing
else. Prints the mean time of one as JSON.
  --op OP        send: both programs spin and answer each other, and the relay sleeps [send]
                 fetch-add: one program spins, and so does the relay
  --seconds S    stop after this long [1]
)";

// What the programs and the relay share. Messages count from 1.
struct Board {
  alignas(64) std::atomic<uint64_t> posted;
  alignas(64) std::atomic<uint64_t> delivered;
  std::atomic<bool> wrong;
};

struct Program {
  explicit Program(const std::function<void()>& body = [] {}) : child(body) {
    memory.reach_through(child.pid());
  }

  Child child;
  mr::ProcessMemory memory{
      static_cast<uint64_t>(child.pid()),
      Fd(open(("/proc/" + std::to_string(child.pid()) + "/mem").c_str(), O_RDWR))};
};

class Relay {
 public:
  Relay() : board_(*new (page_.data()) Board{}) {}

  double sends(double seconds) {
    const Fd doorbell(eventfd(0, 0), "cannot create an eventfd");
    const auto answer_from = [&](uint64_t first) {
      for (uint64_t message = first;; message += 2) {
        expect(message - 1, message - 1);
        word_ = message;
        eventfd_write(doorbell.get(), 1);
      }
    };
    Program odd([&] { answer_from(1); });
    Program even([&] { answer_from(2); });
    dpdk::prefer_prompt_wakeups();
    return mean_time(seconds, [&](uint64_t message) {
      if (eventfd_t rings = 0; eventfd_read(doorbell.get(), &rings) != 0)
        throw_errno("cannot wait for the doorbell");
      const bool is_odd = message % 2 == 1;
      write(is_odd ? even : odd, read(is_odd ? odd : even));
    });
  }

  double fetch_adds(double seconds) {
    Program target;
    Program requester([&] {
      for (uint64_t message = 1;; ++message) {
        board_.posted = message;
        expect(message, message - 1);
      }
    });
    return mean_time(seconds, [&](uint64_t message) {
      while (board_.posted != message) {
      }
      const uint64_t original = read(target);
      write(target, original + 1);
      write(requester, original);
    });
  }

 private:
  static Mapping shared_page() {
    const Fd file(memfd_create("relay", 0), "cannot create shared memory");
    if (ftruncate(file.get(), sizeof(Board)) != 0) throw_errno("cannot size shared memory");
    return Mapping(sizeof(Board), file.get());
  }

  // In a program: spins until a message has been delivered, and checks what it brought.
  void expect(uint64_t message, uint64_t word) {
    while (board_.delivered != message) {
    }
    if (word_ != word) board_.wrong = true;
  }

  uint64_t read(Program& program) { return copy(mr::Direction::read, program, 0); }
  void write(Program& program, uint64_t word) { copy(mr::Direction::write, program, word); }
  uint64_t copy(mr::Direction direction, Program& program, uint64_t word) {
    const iovec here{&word, sizeof word};
    const iovec there{&word_, sizeof word_};
    if (program.memory.copy(direction, {&here, 1}, {&there, 1}) != sizeof word)
      throw_errno("cannot copy between processes");
    return word;
  }

  // The clock is seldom read, as that is slow in an emulated guest.
  template <class Carry>
  double mean_time(double seconds, Carry carry) {
    uint64_t messages = 0;
    const Stopwatch watch;
    do {
      carry(++messages);
      board_.delivered = messages;
    } while (messages % 64 != 0 || watch.seconds() < seconds);
    if (board_.wrong) throw std::runtime_error("a program got other bytes than were sent");
    return watch.seconds() / static_cast<double>(messages);
  }

  const Mapping page_ = shared_page();
  Board& board_;
  std::atomic<uint64_t> word_ = 0;  // Each program has its own.
};

void run(const Arguments& arguments) {
  const std::string op = arguments.text("--op", "send");
  if (op != "send" && op != "fetch-add") throw std::invalid_argument("--op is send or fetch-add");
  const double seconds = arguments.seconds(1);
  Relay relay;
  print_result(
      {{"mean_us", 1e6 * (op == "send" ? relay.sends(seconds) : relay.fetch_adds(seconds))}});
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
