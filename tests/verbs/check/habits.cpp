// What ordinary programs do to their descriptors, threads, environment and limits. The device must
// go on working, and must not get in their way.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr unsigned nobody = 65534;

void expect_a_working_device() {
  const Device device;
  Link(device).expect_working();
}

// All that are open, but for the standard three and the two that libibverbs shows.
std::vector<int> strangers(const Device& device) {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    found.push_back(std::stoi(entry.path().filename()));
  std::erase_if(found, [&](int fd) {
    return fd < 3 || fd == device.context->cmd_fd || fd == device.context->async_fd ||
           fcntl(fd, F_GETFD) < 0;
  });
  return found;
}

int new_file() { return memfd_create("the program's", 0); }

void expect_working_beside(const Device& device, int file) {
  Link link(device);
  for (int round = 0; round < 20; ++round) link.expect_working();
  expect_eq(lseek(file, 0, SEEK_END), 0, "the size of the program's file");
  device.expect_no_event();
}

// `close_from(first)` closes every descriptor from there on.
void closing_all_others(void (*close_from)(int)) {
  const Device device;
  const int first = std::max(device.context->cmd_fd, device.context->async_fd) + 1;
  for (int fd = 3; fd < first; ++fd) {
    if (fd != device.context->cmd_fd && fd != device.context->async_fd) close(fd);
  }
  close_from(first);
  const int file = new_file();
  int lowest = 3;
  while (lowest == device.context->cmd_fd || lowest == device.context->async_fd) ++lowest;
  expect_eq(file, lowest, "the next descriptor");
  for (int copy = 0; copy < 900; ++copy) must(std::min(dup(file), 0), "dup");
  expect_working_beside(device, file);
}

void one_by_one(int first) {
  for (int fd = first; fd < 1024; ++fd) close(fd);
}

void by_system_calls(int first) {
  for (int fd = first; fd < 1024; ++fd) syscall(SYS_close, fd);
  syscall(SYS_close_range, first, ~0U, 0);
}

void replacing_all_others() {
  const Device device;
  const int file = new_file();
  using Replace = int (*)(int, int);
  for (const Replace replace :
       {Replace(dup2), +[](int from, int to) { return dup3(from, to, 0); },
        +[](int from, int to) { return static_cast<int>(syscall(SYS_dup3, from, to, 0)); }}) {
    for (const int fd : strangers(device)) {
      if (fd == file) continue;
      expect_eq(replace(file, fd), fd, "the copy");
      must(fcntl(fd, F_GET_SEALS) < 0 ? -1 : 0, "the copy is not the file");
    }
    expect_working_beside(device, file);
  }
}

// As a daemon does. The objects are lost with the descriptor, so they are never destroyed.
void closing_the_device_too() {
  const auto* lost = new Device;
  new Link(*lost);
  one_by_one(3);
  expect_a_working_device();
}

// What a program prints after it has closed its output must not reach the device.
void with_standard_descriptors_closed() {
  const int output = dup(1);
  for (int fd = 0; fd < 3; ++fd) close(fd);
  const Device device;
  for (int fd = 0; fd < 3; ++fd) {
    const bool is_shown = fd == device.context->cmd_fd || fd == device.context->async_fd;
    if (!is_shown && fcntl(fd, F_GETFD) >= 0) {
      dprintf(output, "descriptor %d was taken\n", fd);
      _exit(1);
    }
  }
}

// Runs `body` in a thread, once the main thread has ended. The process ends with that thread.
void after_the_main_thread(void (*body)()) {
  std::thread([body] {
    const auto is_gone = [] {
      std::string pid, name, state;
      std::ifstream("/proc/self/stat") >> pid >> name >> state;
      return state == "Z";
    };
    expect(wait_until(is_gone), "the main thread did not end");
    body();
  }).detach();
  pthread_exit(nullptr);
}

void open_for_ever() { Link(*new Device).expect_working(); }

void become_nobody() {
  if (geteuid() != 0) return;
  must(setgid(nobody), "setgid");
  must(setuid(nobody), "setuid");
}

void when_not_dumpable() {
  must(prctl(PR_SET_DUMPABLE, 0), "prctl");
  expect_a_working_device();
  expect_eq(prctl(PR_GET_DUMPABLE), 0, "dumpable");
}

void after_setuid() {
  become_nobody();
  expect_a_working_device();
}

void with_no_environment() {
  clearenv();
  expect_a_working_device();
}

void under_tight_limits() {
  rlim_t pages_in_use = 0;
  std::ifstream("/proc/self/statm") >> pages_in_use;
  const rlim_t space = pages_in_use * page + (32 << 20);
  const rlimit address_space{space, space};
  const rlimit file_size{page, page};
  must(setrlimit(RLIMIT_AS, &address_space), "setrlimit");
  must(setrlimit(RLIMIT_FSIZE, &file_size), "setrlimit");
  const std::array<Device, 4> devices;
  for (const Device& device : devices) Link(device).expect_working();
}

void in_a_child_that_ran_no_handlers() {
  const Device device;
  Link link(device);
  const pid_t child = _Fork();
  if (child == 0) {
    expect_a_working_device();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  expect_eq(status, 0, "the child's wait status");
  link.expect_working();
}

std::atomic<uint8_t*> next_to_discard;

void discarding_in_a_signal_handler() {
  constexpr size_t count = 200;
  const Device device;
  const Pages pages(count * page);
  const Region region(device.pd, pages.bytes);
  static uint8_t* const end = pages.bytes.data() + pages.bytes.size();
  next_to_discard = pages.bytes.data();
  std::signal(SIGALRM, [](int) {
    if (next_to_discard != end) madvise(next_to_discard.fetch_add(page), page, MADV_DONTNEED);
  });
  ualarm(500, 500);
  for (ibv_port_attr port{}; next_to_discard != end;)
    must(ibv_query_port(device.context, 1, &port), "ibv_query_port");
  ualarm(0, 0);
}

uint8_t* const agreed_address = reinterpret_cast<uint8_t*>(uint64_t{1} << 30);

Bytes map_the_agreed_page() {
  expect(mmap(agreed_address, page, read_write, map_private | MAP_FIXED_NOREPLACE, -1, 0) ==
             agreed_address,
         "cannot map the agreed page");
  return {agreed_address, page};
}

// Says a number to the other end of a socket, and returns theirs.
uint32_t trade(int socket, uint32_t number) {
  expect(write(socket, &number, sizeof number) == sizeof number &&
             read(socket, &number, sizeof number) == sizeof number,
         "the other process has gone");
  return number;
}

// If `holds_on`, a child keeps the device open, so that only the memory changes.
[[noreturn]] void register_and_exec(int socket, bool holds_on) {
  const Device device;
  End end(device, {});
  const Region region(device.pd, map_the_agreed_page());
  end.connect(trade(socket, end.qp->qp_num));
  trade(socket, region.mr->rkey);
  trade(socket, 0);
  const pid_t parent = getpid();
  if (holds_on && _Fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) pause();
    _exit(0);
  }
  dup2(socket, 0);
  execl("/proc/self/exe", "verbs-check", after_exec_flag, nullptr);
  fail("exec failed");
}

// Unless a child holds on, the exec comes in a stream of Writes.
void an_exec_takes_no_write(bool holds_on) {
  std::array<int, 2> sockets{};
  must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()), "socketpair");
  Child target([&] { register_and_exec(sockets[1], holds_on); });
  close(sockets[1]);
  const Device device;
  End end(device, {.timeout = 14, .retries = 3});
  const Region source(device.pd, page);
  end.connect(trade(sockets[0], end.qp->qp_num));
  const ibv_sge sge = source.whole();
  const ibv_send_wr write =
      aimed(request(IBV_WR_RDMA_WRITE, sge), reinterpret_cast<uintptr_t>(agreed_address),
            trade(sockets[0], 0));
  post(end.qp, write);
  expect_completion(end.sends);
  const int stream = holds_on ? 0 : 60;
  for (int i = 0; i < stream; ++i) post(end.qp, write);
  trade(sockets[0], 0);
  for (int i = 0; i < stream; ++i) next_completion(end.sends);
  trade(sockets[0], 0);  // The new program has the page.
  post(end.qp, write);
  next_completion(end.sends);
  // The daemon tells an exec from an exit by the process's still running when it sees the device
  // closed. It takes events in order, so it has done that once it answers this verb.
  const Region later(device.pd, page);
  trade(sockets[0], 0);
  target.expect_success();
  close(sockets[0]);
}

void a_controlled_qkey_needs_privilege() {
  const Device device;
  become_nobody();
  const End end(device, {.type = IBV_QPT_UD});
  Transition step = end.to_init();
  step.attr.qkey = 0x80010000;
  expect_errno(step.apply(end.qp), EPERM, "a controlled Q_Key");
  must(end.to_init().apply(end.qp), "an ordinary Q_Key");
}

}  // namespace

int run_after_exec() {
  const Bytes memory = map_the_agreed_page();
  trade(0, 0);
  trade(0, 0);
  expect_eq(std::ranges::count(memory, 0), page, "the zeros in the new program's page");
  return 0;
}

Cases habit_cases() {
  return {
      {"habit_close_loop", in_a_child([] { closing_all_others(one_by_one); })},
      {"habit_close_range",
       in_a_child([] { closing_all_others([](int first) { close_range(first, ~0U, 0); }); })},
      {"habit_closefrom", in_a_child([] { closing_all_others(closefrom); })},
      {"habit_close_syscall", in_a_child([] { closing_all_others(by_system_calls); })},
      {"habit_replace", in_a_child(replacing_all_others)},
      {"habit_close_all", in_a_child(closing_the_device_too)},
      {"habit_no_stdio", in_a_child(with_standard_descriptors_closed)},
      {"habit_last_thread", in_a_child([] {
         open_for_ever();
         after_the_main_thread([] {});
       })},
      {"habit_leader_gone", in_a_child([] { after_the_main_thread(open_for_ever); })},
      {"habit_not_dumpable", in_a_child(when_not_dumpable)},
      {"habit_clearenv", in_a_child(with_no_environment)},
      {"habit_limits", in_a_child(under_tight_limits)},
      {"habit_raw_fork", in_a_child(in_a_child_that_ran_no_handlers)},
      {"habit_signal_handler", in_a_child(discarding_in_a_signal_handler)},
      {"habit_exec", [] { an_exec_takes_no_write(false); }},
      {"habit_exec_held", [] { an_exec_takes_no_write(true); }},
      {"user_setuid", in_a_child(after_setuid)},
      {"user_controlled_qkey", in_a_child(a_controlled_qkey_needs_privilege)},
  };
}

}  // namespace check
