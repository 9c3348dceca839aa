// What glibc has gained since 2.34, and a newer system's headers and static libraries call.
#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

// The label keeps a definition apart from libc's own declaration. It is hidden, so the shim does
// not give it to the programs that it is loaded into.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define UROCE_STAND_IN(Result, name, parameters)                                             \
  extern "C" [[gnu::visibility("hidden")]] Result stand_in_##name parameters __asm__(#name); \
  Result stand_in_##name parameters

// glibc 2.38's headers rename these functions, whose C23 versions also read "0b101" as a number.
#define UROCE_BEFORE_C23(Result, name)                                                \
  extern "C" Result old_##name(const char*, char**, int) __asm__(#name);              \
  UROCE_STAND_IN(Result, __isoc23_##name, (const char* text, char** end, int base)) { \
    return old_##name(text, end, base);                                               \
  }

#define UROCE_SCAN_BEFORE_C23(name, Source)                                             \
  extern "C" int old_v##name(Source, const char*, va_list) __asm__("__isoc99_v" #name); \
  UROCE_STAND_IN(int, __isoc23_##name, (Source source, const char* format, ...)) {      \
    va_list rest;                                                                       \
    va_start(rest, format);                                                             \
    const int count = old_v##name(source, format, rest);                                \
    va_end(rest);                                                                       \
    return count;                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

UROCE_BEFORE_C23(long, strtol)
UROCE_BEFORE_C23(long long, strtoll)
UROCE_BEFORE_C23(unsigned long, strtoul)
UROCE_BEFORE_C23(unsigned long long, strtoull)
UROCE_BEFORE_C23(intmax_t, strtoimax)
UROCE_BEFORE_C23(uintmax_t, strtoumax)
UROCE_SCAN_BEFORE_C23(sscanf, const char*)
UROCE_SCAN_BEFORE_C23(fscanf, FILE*)

UROCE_STAND_IN(size_t, strlcpy, (char* to, const char* from, size_t size)) {
  const size_t length = std::strlen(from);
  if (size != 0) *std::copy_n(from, std::min(length, size - 1), to) = '\0';
  return length;
}

UROCE_STAND_IN(size_t, strlcat, (char* to, const char* from, size_t size)) {
  const size_t used = strnlen(to, size);
  return used + stand_in_strlcpy(to + used, from, size - used);
}

UROCE_STAND_IN(size_t, __strlcpy_chk, (char* to, const char* from, size_t size, size_t room)) {
  if (size > room) std::abort();
  return stand_in_strlcpy(to, from, size);
}

UROCE_STAND_IN(size_t, __strlcat_chk, (char* to, const char* from, size_t size, size_t room)) {
  if (size > room) std::abort();
  return stand_in_strlcat(to, from, size);
}

// For std::random_device, on a processor that has no generator.
UROCE_STAND_IN(uint32_t, arc4random, ()) {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) std::abort();
  return value;
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
// libgcc asks this for the unwinding tables of the code at an address, and reads no other field.
UROCE_STAND_IN(int, _dl_find_object, (void* address, dl_find_object* result)) {
  struct Search {
    uintptr_t address;
    uintptr_t tables;
  } search{reinterpret_cast<uintptr_t>(address), 0};
  const auto holds_address = [](dl_phdr_info* object, size_t, void* argument) {
    auto& state = *static_cast<Search*>(argument);
    int holds = 0;
    state.tables = 0;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && state.address - start < segment.p_memsz) holds = 1;
      if (segment.p_type == PT_GNU_EH_FRAME) state.tables = start;
    }
    return holds;
  };
  if (dl_iterate_phdr(holds_address, &search) == 0) return -1;
  *result = {};
  result->dlfo_eh_frame = reinterpret_cast<void*>(search.tables);
  return 0;
}
#endif
