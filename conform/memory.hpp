// What a case expects the responder's memory to hold, and the requests that set it and look at it.
// Those are of one packet each, so that a fault in long messages fails only the cases about them.
#pragma once

#include "conform/probe.hpp"

namespace uroce::conform {

// The first bytes from the probe's origin.
class Image {
 public:
  // Throws a Skip if the region has no room for them.
  Image(Probe& probe, size_t size);

  // Gives the bytes known values, if they can be read later.
  Task<> prepare();
  // Bytes that differ in every place from those that are there.
  Data unlike(size_t offset, size_t size);
  // A Write of such bytes, which the image then has.
  Message write(size_t offset, size_t size, bool immediate = false);
  // Reads the bytes back. Without Read, the case is marked as unchecked.
  Task<> verify();
  void compare(size_t offset, Bytes found) const;
  Bytes bytes() const { return bytes_; }

 private:
  Probe& probe_;
  Data bytes_;
};

void need_room(const Probe& probe, size_t size);
Task<Data> fetch(Probe& probe, size_t offset, size_t size);

// The word at the origin, through whichever atomic the responder has.
Task<uint64_t> load_word(Probe& probe);
Task<> store_word(Probe& probe, uint64_t value);
Task<> expect_word(Probe& probe, uint64_t value);
// An atomic of this opcode that turns the word from `from` into `to`.
Request change_word(Probe& probe, uint8_t opcode, uint64_t from, uint64_t to);
void expect_value(const Probe& probe, const Answer& answer, uint64_t value);

}  // namespace uroce::conform
