// What one pass over the QPs produces: copies, frames and receive completions. Nothing leaves
// until the copies are flushed, and what depends on a failed copy never does.
#pragma once

#include <array>
#include <vector>

#include "mr/copy_batch.hpp"
#include "transport/kept_packets.hpp"
#include "transport/qp_context.hpp"
#include "transport/requester/dropped_answers.hpp"
#include "transport/tuning.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::transport {

struct Frame {
  wire::Draft draft;
  QpContext* sender;
  const mr::CopyStream* stream;
  uint32_t position;
  wire::Reach reach;
  wire::Icrc icrc = wire::Icrc::missing;
};

// The transport's only way out. An lcore, a test or a simulator stands behind it.
class Outlet {
 public:
  virtual ~Outlet() = default;

  // A buffer of limits::frame_bytes, or null while there is no room for such a frame.
  virtual uint8_t* take_buffer(const QpContext& sender, wire::Reach reach,
                               size_t payload_bytes) = 0;
  // Each buffer comes back once, through one of these two.
  virtual void send(std::span<const Frame> frames) = 0;
  virtual void discard(const Frame& frame) = 0;

  virtual void report(const Incident& incident) = 0;
  // Whether the frames that go that way are to be sealed. It is asked once.
  virtual bool wants_icrc(wire::Reach /*reach*/) const { return true; }
  // The bits a second at which that QP's frames can leave, or 0 if nothing says.
  virtual uint64_t line_rate(const QpContext& /*sender*/) const { return 0; }
};

class Burst {
 public:
  static constexpr size_t max_frames = 256;

  Burst(Outlet& outlet, const Tuning& settings);

  const Tuning tuning;
  Time now{};
  uint32_t port_mtu = limits::mtu;
  mr::CopyBatch copies;
  PacketStore kept;

  // Starts a frame, or returns null if there is no room: the caller then waits for its turn.
  [[gnu::always_inline]] const wire::Draft* frame(QpContext& context, const mr::CopyStream& stream,
                                                  const wire::Route& route,
                                                  const wire::Headers& headers,
                                                  size_t payload_bytes) {
    if (frame_count_ == max_frames) return nullptr;
    const wire::Reach reach = route.path().reach;
    uint8_t* buffer = outlet_.take_buffer(context, reach, payload_bytes);
    if (buffer == nullptr) return nullptr;
    ++context.counters.tx_packets;
    context.counters.tx_bytes += payload_bytes;
    Frame& frame = frames_[frame_count_++];
    frame = {route.write(buffer, headers, payload_bytes), &context, &stream, ++position_, reach};
    return &frame.draft;
  }
  // Gives the latest frame its whole payload. Its headers must not change after this.
  void read_payload(mr::Place from, size_t bytes, mr::CopyStream& stream, const mr::CopyTag& tag);
  // Gives the latest frame, which is a Flush, the ICRC that rxe expects.
  void seal_for_rxe();
  // Takes back the latest frame.
  void cancel_frame();
  size_t frame_count() const { return frame_count_; }

  // A tag for copies that the latest frame, and all that follows, depend on.
  mr::CopyTag tag_for_frame(PacketId packet, uint64_t message) const {
    return {position_, packet.opcode, packet.psn, message};
  }
  // A tag for copies that all that follows depends on.
  mr::CopyTag tag(PacketId packet, uint64_t message) {
    return {++position_, packet.opcode, packet.psn, message};
  }

  void complete_receive(QpContext& context, const mr::CopyStream& stream, uint64_t message,
                        const Completion& completion, bool solicited);
  // Runs the copies so far, and posts the receives that have waited for them.
  void settle_receives();
  // Posts to one of the QP's CQs at once. If that overflows, the QP fails.
  void post(QpContext& context, qp::CompletionQueue& cq, const Completion& completion,
            bool solicited = false);
  // The same for a receive. Its slot is freed first, as the program may post again at once.
  void post_receive(QpContext& context, const Completion& completion, bool solicited = false);

  [[gnu::cold, gnu::noinline]] void report(const Incident& incident) {
    dropped_answers_.note(incident, now);
    outlet_.report(incident);
  }
  const DroppedAnswers& dropped_answers() const { return dropped_answers_; }

  uint64_t line_rate(const QpContext& sender) const { return outlet_.line_rate(sender); }

  // Runs the copies, drops the frames behind those that failed, and posts the completions.
  void commit();
  // Sends the frames, sealed if the outlet wants that.
  void send();

 private:
  struct Received {
    QpContext* context;
    const mr::CopyStream* stream;
    uint32_t position;
    uint64_t message;
    Completion completion;
    bool solicited;
  };

  void post_received();
  bool wants_icrc(const Frame& frame) const {
    return wants_icrc_[static_cast<size_t>(frame.reach)];
  }

  Outlet& outlet_;
  const std::array<bool, 3> wants_icrc_;  // By Reach.
  uint32_t position_ = 0;
  size_t frame_count_ = 0;
  std::array<Frame, max_frames> frames_{};
  std::vector<Received> received_;
  DroppedAnswers dropped_answers_;
};

}  // namespace uroce::transport
