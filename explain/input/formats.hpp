// The file formats. libpcap reads pcap. It refuses a pcapng file whose interfaces differ, and does
// not know ERF's own files, so those two have readers here.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/fd.hpp"
#include "explain/input/record.hpp"

struct gzFile_s;

namespace uroce::explain {

// The rest of the file cannot be read.
struct FileBreak : std::runtime_error {
  FileBreak(const std::string& why, bool at_end) : runtime_error(why), is_at_end(at_end) {}

  bool is_at_end;  // There is no rest: the file ends within a frame.
};

// A file's bytes, gzipped or not. It never seeks, so pipes work.
class ByteSource {
 public:
  explicit ByteSource(Fd file);

  // The first bytes, which read() will give again. Call it once, before read().
  Bytes peek(size_t count);
  size_t read(MutableBytes into);
  // Returns false at the file's end, and throws FileBreak if that comes within `into`.
  bool read_or_end(MutableBytes into);
  void read_all(MutableBytes into);
  // Throws FileBreak if zlib has met an error.
  void check() const;

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  std::vector<uint8_t> peeked_;
};

class Format {
 public:
  virtual ~Format() = default;
  // The frame has no number yet, and its time is since the epoch, modulo 2^64. Its bytes last until
  // the next call. Throws FileBreak.
  virtual std::optional<CapturedFrame> next() = 0;
  virtual size_t interfaces() const { return 1; }
};

constexpr size_t erf_header_bytes = 16;

// These throw std::invalid_argument or FileBreak for a file that they cannot begin to read.
std::unique_ptr<Format> open_pcap(ByteSource& source);
std::unique_ptr<Format> open_pcapng(ByteSource& source);
// Gives null unless `start`, the file's first bytes, can be an ERF record's. ERF has no magic.
std::unique_ptr<Format> open_erf(ByteSource& source, Bytes start);

}  // namespace uroce::explain
