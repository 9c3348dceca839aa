// The process that has opened the device: who it is, and how it lets the daemon into its memory.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace uroce::shim {

// Called as the first device opens. A child of _Fork() or clone() runs no handler of fork()'s, so
// it calls `forked` once is_borrowed() finds it out.
void claim_process(void (*forked)());
// In a forked child, which is a new process.
void renew_process();

// Random, since a pid means nothing outside its namespace.
uint64_t process_number();

// A child of vfork() shares this memory with its parent, and must change nothing in it.
bool is_borrowed();

// Returns a descriptor of the process's `mem` file, or -1.
int open_own_memory();

// Lets that process past Yama, unless the program has named a tracer of its own: there is one
// place.
void admit_tracer(pid_t daemon);
// The program calls prctl() with these.
void note_prctl(long option, long argument);

bool has_net_raw();
// Whether a library is loaded whose path has this in it.
bool has_library(const char* part);

}  // namespace uroce::shim
