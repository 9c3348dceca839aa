#include "mr/word_copy.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace uroce::mr {

bool file_stores_once() {
#ifdef __x86_64__
  constexpr unsigned fast_short_rep_movsb = 1U << 4;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & fast_short_rep_movsb) != 0;
#else
  return false;
#endif
}

}  // namespace uroce::mr
