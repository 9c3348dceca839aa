#include "emulator/targets/metadata.hpp"

#include <fcntl.h>

#include "common/fd.hpp"
#include "emulator/diagnostics/log.hpp"

namespace uroce::emulator {

MetadataFolder::MetadataFolder(std::filesystem::path folder, Qpn qpn, Psn psn,
                               const mr::Grant& region)
    : folder_(std::move(folder)), psn_(psn) {
  std::filesystem::create_directories(folder_);
  replace("tmp_qpnum", raw(qpn));
  replace("tmp_psn", psn.value());
  replace("tmp_memaddr", region.iova);
  replace("tmp_memlen", region.length);
  replace("tmp_rkey", raw(region.key));
}

void MetadataFolder::follow(Psn psn) {
  if (psn == psn_) return;
  try {
    replace("tmp_psn", psn.value());
    psn_ = psn;
    failing_ = false;
  } catch (const std::system_error& error) {
    if (!std::exchange(failing_, true)) log::warning(error.what());
  }
}

// By a rename, so that a reader never sees half a number.
void MetadataFolder::replace(const char* name, uint64_t value) const {
  const std::filesystem::path path = folder_ / name;
  const std::filesystem::path draft = folder_ / (std::string(".") + name + ".new");
  const std::string text = std::to_string(value);
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text) ||
      rename(draft.c_str(), path.c_str()) != 0) {
    throw_errno("cannot write " + path.string());
  }
}

}  // namespace uroce::emulator
