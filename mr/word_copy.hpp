// The two ways to copy a lone word, of up to 8 bytes, to or from a client's memory.
#pragma once

#include <cstdint>

namespace uroce::mr {

// Both give the same result. Which is quicker depends on the kernel.
enum class WordCopy : uint8_t {
  file,  // Uses the client's /proc/PID/mem, but writes there only if file_stores_once().
  call,  // Uses process_vm_readv and process_vm_writev, as longer copies do.
};

constexpr WordCopy default_word_copy = WordCopy::file;

// The file is written with the kernel's memcpy. Unless the CPU has fast short `rep movsb`, that may
// store a word twice, and a program that clears a flag in between would see it set again.
bool file_stores_once();

}  // namespace uroce::mr
