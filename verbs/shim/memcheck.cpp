#include "verbs/shim/memcheck.hpp"

#include <valgrind/memcheck.h>

#include "verbs/shim/file.hpp"
#include "verbs/shim/pins/pins.hpp"

namespace uroce::shim {

void Memcheck::watch(File& file) {
  if (RUNNING_ON_VALGRIND == 0) return;
  file.page->writes.is_wanted = 1;
  is_running_ = true;
}

void Memcheck::define(Bytes bytes) { VALGRIND_MAKE_MEM_DEFINED(bytes.data(), bytes.size()); }

// Memory that the program has freed meanwhile stays out of its reach.
void Memcheck::define_written(int fd) {
  const File* file = peek(fd);
  if (file == nullptr || file->inherited) return;
  WriteLog& log = file->page->writes;
  const Pins pins;  // Its lock also keeps other readers of the log out.
  for (; log.read != log.written; ++log.read) {
    const WriteLog::Entry entry = log.entries[log.read % WriteLog::size];
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(entry.address, entry.length);
  }
  if (log.has_overflowed.exchange(0) == 0) return;
  pins.each_in(Span::everything(), [](Span span) {
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(span.start, span.bytes());
  });
}

}  // namespace uroce::shim
