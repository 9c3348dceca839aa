// The switch's links and output buffers, where they have a rate or a delay. Frames cross them as
// events at exact times, so what becomes of a frame does not depend on when advance() is called.
//
// A frame is sent on its sender's link, waits in the output's buffer, and is sent on the output's
// link. All links are equally long, so both delays are added at the end. That changes no queue and
// no arrival, and a pause then needs no headroom for the frames that are on their way.
#pragma once

#include <functional>
#include <list>
#include <random>

#include "nic/pool.hpp"
#include "nic/switch_settings.hpp"
#include "nic/timetable.hpp"

namespace uroce::nic {

class TimedLinks {
 public:
  // Frames are copied out of the pool's buffers. Once the copies take this much memory, the
  // senders' timetables close.
  static constexpr size_t most_bytes = size_t{256} << 20;

  class Link;

 private:
  struct Copy {
    std::vector<uint8_t> bytes;
    Label label;
    Link* to;
    // When it was handed in, while it is at an input. After its output, when it arrives.
    Time time;
    bool is_twin = false;  // The switch makes it of the frame before, for one more output.
    Icrc icrc = Icrc::unchecked;

    // A lost frame travels on only to be captured in its turn, and takes no room.
    bool is_lost() const { return label.order == Label::Order::stay_lost; }
    size_t depth() const { return is_lost() ? 0 : bytes.size(); }
    size_t memory() const { return sizeof(Copy) + bytes.size(); }
  };
  using Copies = std::list<Copy>;

 public:
  // One device's link, both ways.
  class Link {
   public:
    using Report = std::function<void(const Incident&)>;

    // `timetable` admits the device's frames, and `report` is told of those that are dropped. The
    // counters are those of the output toward it.
    Link(Timetable& timetable, const Report& report, QueueCounters& counters);

    bool has_arrived(Time now) const { return !flying_.empty() && flying_.front().time <= now; }

   private:
    friend TimedLinks;

    struct Queue {
      Copies frames;
      uint64_t bytes = 0;  // At an input, what they take of the link.
      LinkClock clock;
      Time due = never;  // When the first has been sent. It is `never` while an input is paused.
    };

    Timetable& timetable_;
    const Report& report_;
    QueueCounters& counters_;
    Queue input_;
    Queue output_;
    Copies flying_;              // Toward the device.
    std::vector<Link*> paused_;  // The inputs that wait for this output. The first is next.
    bool overflows_ = false;     // The output has dropped a frame since it was last empty.
  };

  TimedLinks(const SwitchSettings& settings, uint64_t seed);

  bool is_timed() const { return settings_.link != LinkSettings{}; }
  bool empty() const { return memory_ == 0; }
  void attach(Link& link);
  // If that is a change, the frames on their way arrive at once.
  void set_link(const LinkSettings& link, Time now);

  // Copies the frame for that link, or with none for all the others. Returns false if there is no
  // memory.
  bool send(Link& from, Link* to, const Frame& frame, Time now);
  void advance(Time now) {
    while (next_event_ <= now) run_event();
  }
  // No frame arrives before this. One that was left at `now` is offered again a little later.
  Time deadline(Time now) const;
  // Takes frames that have arrived, for as long as the pool has buffers.
  size_t receive(Link& at, std::span<Frame> frames, Pool& pool, Time now);

 private:
  void run_event();
  void start_input(Link& from, Time now);
  void reach_switch(Link& from, Time now);
  bool has_room(const Link& output, const Copy& frame) const;
  void drop(const Link& from, Copy& frame) const;
  void enter_output(Link& from, Time now);
  static void start_output(Link& output, Time now);
  void leave_output(Link& output, Time now);
  bool marks_at(uint64_t depth);
  double chance() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  void set_memory(size_t bytes);

  SwitchSettings settings_;
  std::mt19937_64 random_;
  std::vector<Link*> links_;
  Time next_event_ = never;
  size_t memory_ = 0;
};

}  // namespace uroce::nic
