// A write() to /dev/infiniband/uverbsN. Doorbells and arming a CQ stay in shared memory.
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "common/own_commands.hpp"
#include "common/rings.hpp"
#include "verbs/shim/file.hpp"
#include "verbs/shim/memcheck.hpp"
#include "verbs/shim/pins/pins.hpp"
#include "verbs/shim/pins/registration.hpp"
#include "verbs/shim/process.hpp"

namespace uroce::shim {
namespace {

constexpr uint32_t extended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

template <class T>
T field(Bytes bytes, size_t offset = 0) {
  T value{};
  if (bytes.size() >= offset + sizeof value) value = load<T>(&bytes[offset]);
  return value;
}

bool ring_doorbell(File& file, uint32_t handle) {
  if (handle >= limits::objects ||
      file.page->qps[handle].state.load(std::memory_order_relaxed) < QpState::rts) {
    return false;
  }
  if (file.page->ring(handle)) {
    const uint64_t one = 1;
    file.wake.call(SYS_write, &one, sizeof one);
  }
  return true;
}

bool wants_late_arming_events(LateArming setting) {
  return setting == LateArming::automatic ? has_library("/libuct_ib")
                                          : setting == LateArming::event;
}

// The provider has the ring mapped, but the shim has not.
bool holds_entries(const File& file, const CqSlot& cq) {
  RingHeader ring{};
  return cq.ring.bytes != 0 &&
         file.arena.call(SYS_pread64, &ring, sizeof ring, cq.ring.offset) > 0 &&
         ring.producer != ring.consumer;
}

int arm(File& file, Bytes command) {
  const auto request = field<ib_uverbs_req_notify_cq>(command, sizeof(ib_uverbs_cmd_hdr));
  if (request.cq_handle >= limits::objects) return EINVAL;
  CqSlot& cq = file.page->cqs[request.cq_handle];
  if (auto unarmed = CqSlot::Armed::no; request.solicited_only != 0) {
    cq.armed.compare_exchange_strong(unarmed, CqSlot::Armed::solicited, std::memory_order_relaxed);
  } else {
    cq.armed.store(CqSlot::Armed::any, std::memory_order_relaxed);
  }
  // Either the next poll sees a new entry, or the lcore that made it sees the flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (file.has_late_arming_events && holds_entries(file, cq)) {
    Answer ignored;  // The CQ is armed, whatever has become of the daemon.
    file.exchange(protocol::Request::command, command, bytes_of(protocol::Note{}), ignored);
  }
  return 0;
}

uint64_t inode_of(int fd) {
  struct stat status {};
  return kernel(SYS_fstat, fd, &status) == 0 ? status.st_ino : 0;
}

protocol::Note note_for(uint32_t command, Bytes body) {
  switch (command) {
    case IB_USER_VERBS_CMD_MODIFY_QP: return {has_net_raw() ? protocol::Note::net_raw : 0};
    case IB_USER_VERBS_CMD_CREATE_CQ:
      return {inode_of(field<ib_uverbs_create_cq>(body).comp_channel)};
    case IB_USER_VERBS_CMD_CREATE_CQ | extended:
      return {
          inode_of(field<ib_uverbs_ex_create_cq>(body, sizeof(ib_uverbs_ex_cmd_hdr)).comp_channel)};
    default: return {};
  }
}

// Every command that has a response starts with the pointer to it, except for this one.
MutableBytes response_of(const ib_uverbs_cmd_hdr& header, Bytes body) {
  const auto at = [&](size_t offset, size_t size) {
    auto* pointer = field<uint8_t*>(body, offset);
    return MutableBytes(pointer, pointer != nullptr ? size : 0);
  };
  if (header.command == IB_USER_VERBS_CMD_MODIFY_SRQ) return at(sizeof(ib_uverbs_modify_srq), 16);
  if ((header.command & extended) == 0) return at(0, size_t{header.out_words} * 4);
  return at(0,
            (size_t{header.out_words} + field<ib_uverbs_ex_cmd_hdr>(body).provider_out_words) * 8);
}

int ask(File& file, Bytes command, protocol::Note note, Answer& answer, int fd = -1) {
  return file.exchange(protocol::Request::command, command, bytes_of(note), answer, fd);
}

// The pins change together with the daemon's regions, as a freed handle is given out again. `old`
// is the handle of a region that is registered again.
int register_region(File& file, Bytes command, const ib_uverbs_reg_mr& request,
                    std::optional<uint32_t> old, bool has_new_pages, Answer& answer) {
  using protocol::ReportRefusal;
  if ((request.access_flags & (rights::on_demand | rights::flush_persistent)) != 0 &&
      !file.inherited && !file.runners.start(file)) {
    return file.ask(ReportRefusal{ReportRefusal::Which::errand_thread, 0}, answer);
  }
  const protocol::Note note = prepare_pages(request);
  Pins pins;
  if (!pins.reserve()) return ENOMEM;
  if (const int error = ask(file, command, note, answer)) return error;
  if (!has_new_pages) return 0;
  if (old) pins.remove(file, *old);
  if ((request.access_flags & rights::on_demand) == 0) {
    pins.add(file, old.value_or(load<uint32_t>(answer.bytes)),
             Span::around(request.start, request.length));
  }
  return 0;
}

int exchange(File& file, Bytes command, Answer& answer) {
  const uint32_t code = field<ib_uverbs_cmd_hdr>(command).command;
  const Bytes body = command.subspan(sizeof(ib_uverbs_cmd_hdr));
  switch (code) {
    case IB_USER_VERBS_CMD_REG_MR:
      return register_region(file, command, field<ib_uverbs_reg_mr>(body), std::nullopt, true,
                             answer);
    case IB_USER_VERBS_CMD_REREG_MR: {
      const auto again = field<ib_uverbs_rereg_mr>(body);
      const ib_uverbs_reg_mr request{
          .start = again.start, .length = again.length, .access_flags = again.access_flags};
      return register_region(file, command, request, again.mr_handle,
                             (again.flags & protocol::rereg::new_pages) != 0, answer);
    }
    case IB_USER_VERBS_CMD_DEREG_MR: {
      Pins pins;
      const int error = ask(file, command, {}, answer);
      if (error == 0) pins.remove(file, field<uint32_t>(body));
      return error;
    }
    case IB_USER_VERBS_CMD_OPEN_XRCD: {
      const auto fd = static_cast<int>(field<ib_uverbs_open_xrcd>(body).fd);
      return ask(file, command, {}, answer, kernel(SYS_fcntl, fd, F_GETFD) >= 0 ? fd : -1);
    }
    default: return ask(file, command, note_for(code, body), answer);
  }
}

int forward(File& file, const ib_uverbs_cmd_hdr& header, Bytes command) {
  const Bytes body = command.subspan(sizeof header);
  Answer answer;
  if (const int error = exchange(file, command, answer)) return error;
  if (header.command == IB_USER_VERBS_CMD_GET_CONTEXT ||
      header.command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL) {
    if (answer.fds[0] < 0) {
      if (header.command == IB_USER_VERBS_CMD_GET_CONTEXT)
        file.complain(protocol::Complaint::no_descriptor);
      return EMFILE;
    }
    store(answer.bytes, answer.fds[0]);
  }
  if (header.command == IB_USER_VERBS_CMD_GET_CONTEXT) {
    file.async_writer.adopt(answer.fds[1]);
    Memcheck::watch(file);
    file.has_late_arming_events = wants_late_arming_events(file.page->late_arming);
  }
  const MutableBytes response = response_of(header, body);
  std::copy_n(answer.bytes, std::min(answer.size, response.size()), response.data());
  return 0;
}

}  // namespace

int run_uverbs(int fd, Bytes command, Answer& answer) {
  File* file = acquire(fd);
  const int error = file != nullptr ? exchange(*file, command, answer) : EBADF;
  release(file);
  return error;
}

int write_uverbs(int fd, Bytes command) {
  if (command.size() < sizeof(ib_uverbs_cmd_hdr) || command.size() > largest_command) return EINVAL;
  const auto header = field<ib_uverbs_cmd_hdr>(command);
  if (File* file = peek(fd); file != nullptr && !file->inherited) {
    if (header.command == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ) return arm(*file, command);
    if (header.command == IB_USER_VERBS_CMD_POST_SEND &&
        ring_doorbell(*file, field<uint32_t>(command, sizeof header + offsetof(ib_uverbs_post_send,
                                                                               qp_handle)))) {
      return 0;
    }
  }
  File* file = acquire(fd);
  const int error = file != nullptr ? forward(*file, header, command) : EBADF;
  release(file);
  return error;
}

}  // namespace uroce::shim
