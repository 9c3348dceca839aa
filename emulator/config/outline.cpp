#include "emulator/config/outline.hpp"

#include <algorithm>

#include "common/limits.hpp"
#include "common/values.hpp"

namespace uroce::emulator {
namespace {

// Goes through the text piece by piece: a string, a comment, a sign, or a run of anything else.
class Scanner {
 public:
  enum class Piece { end, other, key_dot, heading, bare_value };

  explicit Scanner(std::string_view text) : rest_(text) {}

  Piece next() {
    line_ += std::ranges::count(piece_, '\n');
    if (rest_.empty()) return Piece::end;
    const char first = rest_.front();
    if (first == '"' || first == '\'') return take(string_length(), Piece::other);
    if (first == '#') return take(rest_.find('\n'), Piece::other);
    if (first == ' ' || first == '\t') return take(1, Piece::other);
    if (std::string_view("[]{}=,\n").find(first) != std::string_view::npos)
      return take(1, follow_sign(first));
    // Outside brackets, a value takes the rest of its line.
    if (in_value_)
      return take(rest_.find_first_of(open_.empty() ? "\"'#\n" : "\"'#\n[]{},"), Piece::bare_value);
    if (first == '.') return take(1, Piece::key_dot);
    return take(rest_.find_first_of("\"'#\n[]{},=."), Piece::other);
  }

  std::string_view piece() const { return piece_; }
  size_t line() const { return line_; }
  size_t depth() const { return open_.size(); }
  size_t key_parts() const { return key_parts_; }
  bool is_before_quote() const { return rest_.starts_with('"') || rest_.starts_with('\''); }

 private:
  enum class Bracket { heading, array, table };

  Piece take(size_t length, Piece kind) {
    piece_ = rest_.substr(0, length);
    rest_.remove_prefix(piece_.size());
    if (kind == Piece::key_dot) ++key_parts_;
    return kind;
  }

  Piece follow_sign(char sign) {
    key_parts_ = 1;
    if (sign == '=') {
      in_value_ = true;
      return Piece::other;
    }
    const bool starts_heading = sign == '[' && !in_value_ && open_.empty();
    if (sign == '[') open_.push_back(in_value_ ? Bracket::array : Bracket::heading);
    if (sign == '{') open_.push_back(Bracket::table);
    if ((sign == ']' || sign == '}') && !open_.empty()) open_.pop_back();
    in_value_ = !open_.empty() && open_.back() == Bracket::array;
    return starts_heading ? Piece::heading : Piece::other;
  }

  size_t string_length() const {
    const char quote = rest_.front();
    const bool multiline = rest_.starts_with(std::string(3, quote));
    const std::string_view delimiter = rest_.substr(0, multiline ? 3 : 1);
    for (size_t at = delimiter.size(); at < rest_.size(); ++at) {
      if (rest_[at] == '\\' && quote == '"') {
        ++at;
      } else if (rest_[at] == '\n' && !multiline) {
        return at;
      } else if (rest_.substr(at).starts_with(delimiter)) {
        // A multi-line string may end in two quotes of its own.
        return multiline ? std::min(rest_.find_first_not_of(quote, at), at + 5) : at + 1;
      }
    }
    return rest_.size();
  }

  std::string_view rest_;
  std::string_view piece_;
  size_t line_ = 1;
  size_t key_parts_ = 1;
  bool in_value_ = false;
  std::vector<Bracket> open_;
};

using Piece = Scanner::Piece;

}  // namespace

std::optional<Excess> find_excess(std::string_view text) {
  Scanner scanner(text);
  const auto excess = [&](const char* what, size_t limit) {
    return Excess{scanner.line(), what + (": the limit is " + std::to_string(limit))};
  };
  size_t tables = 0;
  for (Piece piece{}; (piece = scanner.next()) != Piece::end;) {
    if (piece == Piece::key_dot || piece == Piece::heading) ++tables;
    if (scanner.key_parts() > limits::config_depth)
      return excess("a key has too many parts", limits::config_depth);
    if (scanner.depth() > limits::config_depth)
      return excess("too many brackets are open", limits::config_depth);
    if (tables > limits::config_tables) return excess("too many tables", limits::config_tables);
  }
  return std::nullopt;
}

std::vector<std::string> bare_values(std::string_view text, size_t line) {
  constexpr size_t enough = 64;
  std::vector<std::string> values;
  Scanner scanner(text);
  char before = '\0';
  for (Piece piece{}; (piece = scanner.next()) != Piece::end && scanner.line() <= line;) {
    if (piece == Piece::bare_value && scanner.line() == line && values.size() < enough &&
        !scanner.is_before_quote() && before != '"' && before != '\'') {
      if (std::string value = trimmed(scanner.piece()); !value.empty())
        values.push_back(std::move(value));
    }
    if (const char last = scanner.piece().back(); last != ' ' && last != '\t') before = last;
  }
  return values;
}

}  // namespace uroce::emulator
