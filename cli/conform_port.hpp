// The tester's packet socket, and the capture of what passes through it.
#pragma once

#include <fstream>

#include "cli/conform_settings.hpp"
#include "common/fd.hpp"

namespace uroce::cli {

// A file that is opened before the run, so that a bad path costs none.
class ReportFile {
 public:
  explicit ReportFile(const std::string& path);
  void write(Bytes bytes);

 private:
  std::string path_;
  std::ofstream stream_;
};

class ConformPort {
 public:
  ConformPort(const ConformSetup& setup, const std::optional<std::string>& capture);

  int fd() const { return socket_.get(); }
  // The `comment` goes into the capture.
  void transmit(Bytes frame, std::string_view comment);
  // It does not block. The bytes last until the next call.
  std::optional<Bytes> receive();
  // The frames that the socket had no room for.
  unsigned take_drops();

 private:
  void record(Bytes frame, bool outbound, std::string_view comment);

  const ConformSetup& setup_;
  Fd socket_;
  Fd udp_port_;
  std::optional<ReportFile> capture_;
  std::vector<uint8_t> buffer_;
};

}  // namespace uroce::cli
