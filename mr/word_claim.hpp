// Makes an atomic on a program's memory, which is a read and then a write, exclude those of other
// lcores that may be on the same word. It waits for no other.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <cstdint>

namespace uroce::mr {

class WordClaim : public boost::intrusive::list_base_hook<> {
 public:
  struct Word {
    uint64_t process;
    uint64_t address;
    bool may_be_shared;  // Another address, in any process, may lead to it too.
  };

  explicit WordClaim(const Word& word);
  WordClaim(const WordClaim&) = delete;
  ~WordClaim();

 private:
  bool excludes(const WordClaim& other) const;

  Word word_;
};

}  // namespace uroce::mr
