// `uroce capture`, and the writer behind `uroce run --capture`.
#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/detach.hpp"
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/capture/pcapng.hpp"
#include "emulator/capture/progress.hpp"

namespace uroce::cli {
namespace {

using State = CaptureProgress::State;

// The file holds whole blocks only, and is locked for as long as more may follow.
class Output {
 public:
  explicit Output(const std::string& path)
      : name_(path == "-" ? "standard output" : path),
        file_(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                          : open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    struct stat status {};
    if (!file_ || fstat(file_.get(), &status) != 0) throw_errno("cannot write " + name_);
    if (path == "-" || !S_ISREG(status.st_mode)) return;
    if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw std::runtime_error(name_ + " is locked: another capture may be writing it");
    if (ftruncate(file_.get(), 0) != 0) throw_errno("cannot write " + name_);
    is_own_file_ = true;
  }

  int fd() const { return file_.get(); }

  // Returns false if it is a pipe whose reader has gone.
  bool write(Bytes blocks) {
    for (Bytes rest = blocks; !rest.empty();) {
      const ssize_t count = ::write(file_.get(), rest.data(), rest.size());
      if (count >= 0) {
        rest = rest.subspan(static_cast<size_t>(count));
      } else if (errno == EPIPE) {
        return false;
      } else if (errno == EAGAIN) {
        pollfd room{file_.get(), POLLOUT, 0};
        poll(&room, 1, -1);
      } else if (errno != EINTR) {
        fail();
      }
    }
    whole_bytes_ += std::ssize(blocks);
    return true;
  }

 private:
  [[noreturn]] void fail() const {
    const int error = errno;
    const bool cut = is_own_file_ && ftruncate(file_.get(), whole_bytes_) == 0;
    throw std::system_error(
        error, std::generic_category(),
        (cut ? "the capture ends early: cannot write " : "cannot write ") + name_);
  }

  std::string name_;
  Fd file_;
  bool is_own_file_ = false;
  off_t whole_bytes_ = 0;
};

class Recorder {
 public:
  // The file is touched only once the daemon has agreed.
  Recorder(const std::string& socket_flag, const Json& request, const std::string& path)
      : client_(Client::require(socket_flag)), source_(client_.call(request)), output_(path) {
    pcapng::Blocks header;
    pcapng::add_header(header);
    pcapng::add_interface(header, source_.at("device").get<std::string>(), source_.at("port"),
                          request.value("snap_length", whole_frames));
    output_.write(header);
    client_.exchange(protocol::Request::command, "", last_frames_);
  }

  std::vector<std::string> devices() const { return source_.at("devices"); }
  std::array<int, 3> descriptors() const {
    return {client_.fd(), output_.fd(), last_frames_.get()};
  }

  // Until `stop` is readable, the count is reached, or the daemon or the pipe's reader goes.
  CaptureProgress record(int stop) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
      copy_frames(stop);
    } catch (const DaemonGone&) {
      copy_last_frames();
      const bool is_whole = progress_.state == State::finished;
      // At a container's end the daemon stops just after the command, which is no news.
      if (pollfd ended{stop, POLLIN, 0}; !is_whole || poll(&ended, 1, 0) != 1) {
        fmt::print(
            stderr, "uroce: the daemon has stopped, and the capture with it{}\n",
            is_whole ? "" : ". It did not hand over its last frames, so some may be missing");
      }
    }
    pcapng::Blocks end;
    pcapng::add_statistics(end, std::chrono::system_clock::now().time_since_epoch(),
                           progress_.captured, progress_.missed);
    output_.write(end);
    return progress_;
  }

 private:
  // The reader asks, rather than the daemon telling, so that an lcore never wakes anyone for it.
  void copy_frames(int stop) {
    constexpr int busy_pause_ms = 1;
    constexpr int idle_pause_ms = 10;
    for (int pause_ms = 0; progress_.state != State::finished;) {
      std::array<pollfd, 2> ends{{{stop, POLLIN, 0}, {output_.fd(), 0, 0}}};
      const bool stopping = poll(ends.data(), ends.size(), pause_ms) > 0;
      const std::vector<uint8_t> reply =
          client_.exchange(stopping ? protocol::Request::close : protocol::Request::command, "");
      if (reply.size() < sizeof progress_) throw std::runtime_error("the daemon's reply is short");
      progress_ = load<CaptureProgress>(reply.data());
      const Bytes blocks = Bytes(reply).subspan(sizeof progress_);
      if (!output_.write(blocks)) return;
      pause_ms = blocks.empty() ? idle_pause_ms : busy_pause_ms;
      if (progress_.state == State::behind) pause_ms = 0;
    }
  }

  void copy_last_frames() {
    off_t at = 0;
    const auto read_next = [&](void* into, size_t size) {
      const ssize_t count = pread(last_frames_.get(), into, size, at);
      at += count;
      return std::cmp_equal(count, size);
    };
    std::vector<uint8_t> reply;
    for (uint64_t length = 0; read_next(&length, sizeof length) && length >= sizeof progress_;) {
      reply.resize(length);
      if (!read_next(reply.data(), reply.size())) return;
      const uint64_t had = std::exchange(progress_, load<CaptureProgress>(reply.data())).captured;
      if (progress_.captured > had && !output_.write(Bytes(reply).subspan(sizeof progress_)))
        return;
    }
  }

  Fd last_frames_{memfd_create("uroce-capture", MFD_CLOEXEC), "cannot create a file in memory"};
  Client client_;
  Json source_;
  Output output_;
  CaptureProgress progress_;
};

void print_summary(const CaptureProgress& progress) {
  fmt::print(stderr, "uroce: {} frames captured, {} missed{}\n", progress.captured, progress.missed,
             progress.missed == 0 ? ""
                                  : ". They came faster than they were written: a snap length or a "
                                    "filter of `uroce capture` helps");
}

// Readable after a signal. The same signal again kills, in case the output is stuck.
int stop_on_signals() {
  static const Fd event(eventfd(0, EFD_CLOEXEC), "cannot create an eventfd");
  struct sigaction action {};
  action.sa_handler = [](int) { eventfd_write(event.get(), 1); };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup
  return event.get();
}

// The command's pipes must end when it closes them, so the writer lets go of all but standard
// error.
void close_all_but(std::vector<int> kept) {
  kept.push_back(STDERR_FILENO);
  std::error_code ignored;
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int fd : open) {
    if (std::ranges::find(kept, fd) == kept.end()) close(fd);
  }
}

[[noreturn]] void become_writer(Recorder& recorder, int command) {
  try {
    const auto [socket, file, last_frames] = recorder.descriptors();
    close_all_but({socket, file, last_frames, command});
    const CaptureProgress progress = recorder.record(command);
    if (progress.missed != 0) print_summary(progress);
    close(file);  // Before standard error, so that whoever waits for that finds no lock.
  } catch (const std::exception& error) {
    std::fprintf(stderr, "uroce: %s\n", error.what());
  }
  _exit(0);
}

}  // namespace

void capture_frames(const CommonFlags& common, const CaptureFlags& flags) {
  if (flags.file == "-" && isatty(STDOUT_FILENO) != 0)
    throw std::invalid_argument("standard output is a terminal: try `| wireshark -k -i -`");
  if (flags.file == "-" && common.json)
    throw std::invalid_argument("--json and the capture cannot share the output: use -w FILE");
  Json request = request_for(common, "capture");
  request.update({{"qp", flags.qps}, {"peer", flags.peers}});
  if (flags.snap_length != 0) request["snap_length"] = std::min(flags.snap_length, whole_frames);
  if (flags.count) request["count"] = *flags.count;
  Recorder recorder(common.socket, request, flags.file);
  const int stop = stop_on_signals();
  fmt::print(stderr, "uroce: capturing on {}\n", joined(recorder.devices()));
  const CaptureProgress progress = recorder.record(stop);
  print_summary(progress);
  if (common.json)
    std::puts(json_text({{"captured", progress.captured}, {"missed", progress.missed}}, 2).c_str());
}

void capture_run(const std::string& socket, uint32_t run, const std::string& file) {
  const Fd command(syscall(SYS_pidfd_open, getpid(), 0), "--capture needs Linux 5.3");
  Recorder recorder(socket, {{"command", "capture"}, {"run", run}}, file);
  // The writer ends with the command, and must outlast a SIGTERM to a whole container or service.
  sigset_t term;
  sigset_t before;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, &before);
  run_detached("the capture's writer", [&] { become_writer(recorder, command.get()); });
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace uroce::cli
