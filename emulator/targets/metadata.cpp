#include "emulator/targets/metadata.hpp"

#include <fcntl.h>

#include "common/fd.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {

MetadataFolder::MetadataFolder(std::filesystem::path folder, Qpn qpn, Psn psn,
                               const mr::Grant& region)
    : folder_(std::move(folder)), qpn_(qpn), region_(region), psn_(psn) {
  write_all(psn);
}

void MetadataFolder::write_all(Psn psn) const {
  std::filesystem::create_directories(folder_);
  replace("tmp_qpnum", raw(qpn_));
  replace("tmp_psn", psn.value());
  replace("tmp_memaddr", region_.iova);
  replace("tmp_memlen", region_.length);
  replace("tmp_rkey", raw(region_.key));
}

void MetadataFolder::follow(Psn psn) {
  if (psn == psn_) return;
  try {
    if (failing_) {
      write_all(psn);  // Perhaps the folder was removed.
    } else {
      replace("tmp_psn", psn.value());
    }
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
