//===- Lexer.cpp - PTX text as tokens and constants -----------------------===//

#include "ptx/Lexer.h"

#include "support/Error.h"

#include <algorithm>
#include <charconv>

namespace raddle::sim::ptx {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) ||
         c == '_' || c == '$' || c == '%';
}

static size_t wordLength(std::string_view text, bool withDots) {
  size_t length = 1;
  while (length < text.size()) {
    if (isWordCharacter(text[length]) || (withDots && text[length] == '.'))
      ++length;
    else if (text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

void Lexer::skipBlanks() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = rest.find("*/", 2);
      if (length == std::string_view::npos)
        failAtLine(line, "the comment never ends");
      length += 2;
    } else if (rest[0] != ' ' && (rest[0] < '\t' || rest[0] > '\r')) {
      return;
    }
    line += std::ranges::count(rest.substr(0, length), '\n');
    rest.remove_prefix(length);
  }
}

size_t Lexer::numberLength() const {
  size_t length = wordLength(rest, true);
  bool signedExponent = rest.find_first_not_of("0123456789.") == length - 1 &&
                        (rest[length - 1] | 0x20) == 'e' &&
                        length < rest.size() &&
                        (rest[length] == '-' || rest[length] == '+');
  return signedExponent ? length + wordLength(rest.substr(length), false)
                        : length;
}

Token Lexer::take() {
  Token taken = current;
  skipBlanks();
  Token::Kind kind = Token::Kind::Punctuation;
  size_t length = 1;
  if (rest.empty()) {
    kind = Token::Kind::End;
    length = 0;
  } else if (isDigit(rest[0])) {
    kind = Token::Kind::Number;
    length = numberLength();
  } else if (isWordCharacter(rest[0]) || rest[0] == '.') {
    kind = rest[0] == '.' ? Token::Kind::Directive : Token::Kind::Word;
    length = wordLength(rest, rest[0] != '.');
  } else if (rest[0] == '"') {
    kind = Token::Kind::String;
    length = rest.find_first_of("\"\n", 1);
    if (length == std::string_view::npos || rest[length] != '"')
      failAtLine(line, "the string never ends");
    ++length;
  } else if (rest.starts_with("<<") || rest.starts_with(">>")) {
    length = 2;
  } else if (rest[0] < ' ' || rest[0] > '~') {
    failAtLine(line,
               concat("unexpected byte ", Hex{static_cast<uint8_t>(rest[0])}));
  }
  current = {kind, rest.substr(0, length), line};
  rest.remove_prefix(length);
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text))
    return false;
  take();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text))
    failExpecting(concat("'", text, "'"));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind))
    failExpecting(what);
  return take().text;
}

void Lexer::fail(const std::string &message) const {
  failAtLine(current.line, message);
}

void Lexer::failExpecting(std::string_view what) const {
  if (at(Token::Kind::End))
    fail(concat("expected ", what, ", but the text ends"));
  fail(concat("expected ", what, ", found '", current.text.substr(0, 80), "'"));
}

Expr Lexer::literal() {
  Expr result;
  if (accept("WARP_SZ")) {
    result.value = warpSize;
    return result;
  }
  if (!at(Token::Kind::Number))
    failExpecting("a number");
  std::string_view text = current.text;
  int prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  std::from_chars_result parsed{};
  if (prefix == 'f' || prefix == 'd') {
    result.kind = prefix == 'f' ? Expr::Kind::Float32 : Expr::Kind::Float64;
    parsed = std::from_chars(text.begin() + 2, text.end(), result.value, 16);
  } else if (prefix != 'x' &&
             text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    parsed = std::from_chars(text.begin(), text.end(), value);
    result.kind = Expr::Kind::Float64;
    result.value = std::bit_cast<uint64_t>(value);
  } else {
    if (text.ends_with('U'))
      text.remove_suffix(1);
    int base = text[0] == '0' ? 8 : 10;
    if (prefix == 'x' || prefix == 'b') {
      base = prefix == 'x' ? 16 : 2;
      text.remove_prefix(2);
    }
    parsed = std::from_chars(text.begin(), text.end(), result.value, base);
  }
  if (parsed.ec != std::errc() || parsed.ptr != text.end())
    failExpecting("a number");
  take();
  return result;
}

Expr Lexer::unary(int depth) {
  if (depth > 64)
    fail("the expression is nested too deeply");
  if (accept("(")) {
    Expr inner = binary(1, depth + 1);
    expect(")");
    return inner;
  }
  if (!at("-") && !at("+") && !at("~"))
    return literal();
  char sign = take().text[0];
  Expr operand = unary(depth + 1);
  if (sign == '~')
    operand.value = ~operand.value;
  else if (sign == '-' && operand.is(Expr::Kind::Integer))
    operand.value = -operand.value;
  else if (sign == '-')
    operand.value ^=
        (operand.is(Expr::Kind::Float32) ? f32Format : f64Format).signBit();
  return operand;
}

static int precedence(const Token &token) {
  if (token.kind != Token::Kind::Punctuation)
    return 0;
  switch (token.text[0]) {
  case '|':
    return 1;
  case '^':
    return 2;
  case '&':
    return 3;
  case '<':
  case '>':
    return token.text.size() == 2 ? 4 : 0;
  case '+':
  case '-':
    return 5;
  case '*':
  case '/':
    return 6;
  default:
    return 0;
  }
}

static uint64_t apply(char operation, uint64_t a, uint64_t b) {
  switch (operation) {
  case '|':
    return a | b;
  case '^':
    return a ^ b;
  case '&':
    return a & b;
  case '<':
    return a << (b & 63);
  case '>':
    return static_cast<int64_t>(a) >> (b & 63);
  case '+':
    return a + b;
  case '-':
    return a - b;
  case '*':
    return a * b;
  default:
    return b == ~uint64_t{0}
               ? -a
               : static_cast<int64_t>(a) / static_cast<int64_t>(b);
  }
}

Expr Lexer::binary(int leastPrecedence, int depth) {
  Expr left = unary(depth);
  while (precedence(current) >= leastPrecedence) {
    Token operation = take();
    Expr right = binary(precedence(operation) + 1, depth + 1);
    if (!left.is(Expr::Kind::Integer) || !right.is(Expr::Kind::Integer))
      fail("arithmetic on constants needs integers");
    if (operation.text == "/" && right.value == 0)
      fail("division by zero");
    left.value = apply(operation.text[0], left.value, right.value);
  }
  return left;
}

Expr Lexer::constant() { return binary(1, 0); }

uint64_t Lexer::integer(uint64_t least, uint64_t most) {
  Expr result = constant();
  if (!result.is(Expr::Kind::Integer) || result.value < least ||
      result.value > most)
    fail(concat("expected an integer from ", least, " to ", most));
  return result.value;
}

std::optional<uint64_t> constantBits(const Expr &constant, Type type) {
  bool isScalarFloat = type == Type::F32 || type == Type::F64;
  if (constant.is(Expr::Kind::Integer)) {
    auto value = static_cast<double>(static_cast<int64_t>(constant.value));
    return isScalarFloat ? encode(value, info(type).format, Rounding::Nearest)
                         : constant.value;
  }
  if (!constant.is(Expr::Kind::Float32) && !constant.is(Expr::Kind::Float64))
    return std::nullopt;
  bool isSingle = constant.is(Expr::Kind::Float32);
  if (bitsOf(type) == (isSingle ? 32 : 64))
    return constant.value;
  if (!isScalarFloat && type != Type::B32)
    return std::nullopt;
  return encode(decode(constant.value, isSingle ? f32Format : f64Format),
                isSingle ? f64Format : f32Format, Rounding::Nearest);
}

} // namespace raddle::sim::ptx
