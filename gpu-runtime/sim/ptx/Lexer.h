//===- Lexer.h - PTX text as tokens and constants ---------------*- C++ -*-===//

#ifndef RADDLE_SIM_PTX_LEXER_H
#define RADDLE_SIM_PTX_LEXER_H

#include "ptx/Syntax.h"

namespace raddle::sim::ptx {

struct Token {
  enum class Kind : uint8_t {
    End,
    Word,
    Directive,
    Number,
    String,
    Punctuation
  };

  Kind kind = Kind::End;
  std::string_view text;
  uint32_t line = 1;
};

/// A word keeps its dots, so that `ld.shared::cta.b32` and `%tid.x` are one
/// token each. A directive ends at the next dot.
class Lexer {
public:
  explicit Lexer(std::string_view source) : rest(source) { take(); }

  const Token &peek() const { return current; }
  bool at(Token::Kind kind) const { return current.kind == kind; }
  bool at(std::string_view text) const { return current.text == text; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  /// A floating-point literal or an integer expression.
  Expr constant();
  /// An integer expression in [least, most].
  uint64_t integer(uint64_t least, uint64_t most);

  [[noreturn]] void fail(const std::string &message) const;
  [[noreturn]] void failExpecting(std::string_view what) const;

private:
  void skipBlanks();
  size_t numberLength() const;
  Expr literal();
  Expr unary(int depth);
  Expr binary(int leastPrecedence, int depth);

  std::string_view rest;
  uint32_t line = 1;
  Token current;
};

/// A constant's bits as a value of `type`; none if it cannot be one.
std::optional<uint64_t> constantBits(const Expr &constant, Type type);

} // namespace raddle::sim::ptx

#endif // RADDLE_SIM_PTX_LEXER_H
