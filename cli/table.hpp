// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "common/printable.hpp"

namespace uroce::cli {

class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row headings) : rows_{std::move(headings)} {}
  void add(Row row) { rows_.push_back(std::move(row)); }
  // Prints nothing if it has no rows. `spaced` puts an empty line first.
  void print(bool spaced = true) const;

 private:
  std::vector<Row> rows_;
};

}  // namespace uroce::cli
