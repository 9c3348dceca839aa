// A folder of one-number files, from which a script learns how to address a QP and its region.
#pragma once

#include <filesystem>

#include "mr/key_table.hpp"

namespace uroce::emulator {

class MetadataFolder {
 public:
  MetadataFolder(std::filesystem::path folder, Qpn qpn, Psn psn, const mr::Grant& region);

  // Rewrites tmp_psn if it has changed. A failure is logged once, and tried again the next time.
  void follow(Psn psn);

 private:
  void write_all(Psn psn) const;
  void replace(const char* name, uint64_t value) const;

  std::filesystem::path folder_;
  Qpn qpn_;
  mr::Grant region_;
  Psn psn_;
  bool failing_ = false;
};

}  // namespace uroce::emulator
