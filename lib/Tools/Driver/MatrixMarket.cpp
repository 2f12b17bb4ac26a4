// https://math.nist.gov/MatrixMarket/formats.html

#include "SparseFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>
#include <cmath>

using namespace llvm;
using namespace mlir::raddle;

namespace {
class Parser {
public:
  explicit Parser(StringRef text) : rest(text) {}
  Expected<ListedEntries> parse();

private:
  Error refuse(const Twine &what) const {
    return createStringError("line " + Twine(line) + ": " + what);
  }
  void takeLine();
  /// Skips comments and blank lines. Returns false at the end of the file.
  bool takeContent();
  Error parseBanner();
  Error parseSizes();
  Error addEntry(int64_t row, int64_t column, ArrayRef<StringRef> numbers);
  Error parseEntry();

  StringRef rest;
  int64_t line = 0;
  SmallVector<StringRef, 5> words;
  bool isArray = false;
  std::string field, symmetry;
  int64_t promised = 0;
  /// Where the next element of an array goes.
  int64_t nextRow = 0, nextColumn = 0;
  ListedEntries entries;
};
} // namespace

template <typename Number>
static bool parseNumber(StringRef word, Number &number) {
  if (!word.starts_with("+-"))
    word.consume_front("+");
  auto [end, status] = std::from_chars(word.begin(), word.end(), number);
  if (end != word.end() || status == std::errc::invalid_argument)
    return false;
  // A real that is too small for a double rounds to zero.
  if constexpr (std::is_floating_point_v<Number>)
    return status == std::errc() ||
           (to_float(word, number) && std::isfinite(number));
  return status == std::errc();
}

static bool parseValue(StringRef word, WideInteger &value) {
  int64_t small = 0;
  uint64_t large = 0;
  if (!parseNumber(word, small) && !parseNumber(word, large))
    return false;
  value = WideInteger{small} + large;
  return true;
}

void Parser::takeLine() {
  auto [text, after] = rest.split('\n');
  rest = after;
  ++line;
  words.clear();
  SplitString(text, words);
}

bool Parser::takeContent() {
  while (!rest.empty()) {
    takeLine();
    if (!words.empty() && !words[0].starts_with("%"))
      return true;
  }
  return false;
}

Error Parser::parseBanner() {
  rest.consume_front("\xEF\xBB\xBF");
  do
    takeLine();
  while (words.empty() && !rest.empty());
  // Some published collections have one percent sign, and SciPy reads them.
  if (words.size() != 5 ||
      !is_contained({"%%matrixmarket", "%matrixmarket"}, words[0].lower()) ||
      !words[1].equals_insensitive("matrix"))
    return refuse("expected a header like '%%MatrixMarket matrix coordinate "
                  "real general', in UTF-8 text that is plain or gzipped");
  isArray = words[2].equals_insensitive("array");
  field = words[3].lower();
  symmetry = words[4].lower();
  if (!isArray && !words[2].equals_insensitive("coordinate"))
    return refuse("the format must be coordinate or array");
  if (!is_contained(
          {"real", "double", "integer", "unsigned-integer", "complex"},
          field) &&
      (field != "pattern" || isArray))
    return refuse("the field must be real, integer, complex or, with "
                  "coordinates, pattern");
  if (!is_contained({"general", "symmetric", "skew-symmetric", "hermitian"},
                    symmetry))
    return refuse(
        "the symmetry must be general, symmetric, skew-symmetric or hermitian");
  entries.isComplex = field == "complex";
  return Error::success();
}

Error Parser::parseSizes() {
  if (!takeContent())
    return refuse("the file is cut off before its sizes");
  std::array<int64_t, 3> sizes{};
  bool isValid = words.size() == (isArray ? 2 : 3);
  for (auto [word, size] : zip(words, sizes))
    isValid &= parseNumber(word, size) && size >= 0;
  auto [rows, columns, count] = sizes;
  if (!isValid || (isArray && MulOverflow(rows, columns, count)))
    return refuse(isArray
                      ? "expected the numbers of rows and columns"
                      : "expected the numbers of rows, columns and entries");
  if (symmetry != "general" && rows != columns)
    return refuse("a " + symmetry + " matrix must be square");
  nextRow = symmetry == "skew-symmetric";
  if (isArray && symmetry != "general")
    count = ((count - rows) / 2) + (nextRow != 0 ? 0 : rows);
  promised = count;
  entries.shape = {rows, columns};
  return Error::success();
}

Error Parser::addEntry(int64_t row, int64_t column,
                       ArrayRef<StringRef> numbers) {
  bool isWhole = field == "pattern" || StringRef(field).ends_with("integer");
  WideInteger integer = 1;
  std::array<double, 2> parts{};
  for (auto [word, part] : zip(numbers, parts))
    if (isWhole ? !parseValue(word, integer) : !parseNumber(word, part))
      return refuse(isWhole ? "the value is no integer of 64 bits"
                            : "the value is no number in the range of f64");
  bool isZero = isWhole ? integer == 0 : parts == std::array<double, 2>{};
  bool isSkew = symmetry == "skew-symmetric";
  if (isSkew && row == column && !isZero)
    return refuse("the diagonal of a skew-symmetric matrix must be zero");
  if (isArray && isZero && !std::signbit(parts[0]) && !std::signbit(parts[1]))
    return Error::success();
  auto add = [&](int64_t first, int64_t second) {
    append_values(entries.coordinates, first, second);
    if (isWhole)
      entries.integers.push_back(integer);
    else
      append_range(entries.reals, ArrayRef(parts).take_front(numbers.size()));
  };
  add(row, column);
  if (symmetry == "general" || row == column)
    return Error::success();
  if (isSkew) {
    integer = -integer;
    parts[0] = -parts[0];
  }
  if (symmetry != "symmetric")
    parts[1] = -parts[1];
  add(column, row);
  return Error::success();
}

Error Parser::parseEntry() {
  size_t numbers = entries.isComplex ? 2 : field != "pattern";
  size_t expected = numbers + (isArray ? 0 : 2);
  if (words.size() != expected)
    return refuse(formatv(
        "expected {0} numbers, found {1}{2}", expected, words.size(),
        rest.empty() && words.size() < expected ? "; the file is cut off"
                                                : ""));
  std::array<int64_t, 2> place = {nextRow, nextColumn};
  if (!isArray) {
    for (auto [dim, coordinate] : enumerate(place)) {
      StringRef name = dim == 0 ? "row" : "column";
      if (!parseNumber(words[dim], coordinate))
        return refuse("the " + name + " is no integer of 64 bits");
      if (coordinate < 1 || coordinate > entries.shape[dim])
        return refuse(formatv("{0} {1} is outside 1 to {2}", name, coordinate,
                              entries.shape[dim]));
      --coordinate;
    }
  } else if (++nextRow == entries.shape[0]) {
    ++nextColumn;
    nextRow =
        symmetry == "general" ? 0 : nextColumn + (symmetry == "skew-symmetric");
  }
  return addEntry(place[0], place[1], ArrayRef(words).take_back(numbers));
}

Expected<ListedEntries> Parser::parse() {
  if (Error error = parseBanner())
    return error;
  if (Error error = parseSizes())
    return error;
  for (int64_t found = 0; found < promised; ++found) {
    if (!takeContent())
      return refuse(formatv("the file is cut off: its header promises {0} "
                            "entries, and it has {1}",
                            promised, found));
    if (Error error = parseEntry())
      return error;
  }
  if (takeContent())
    return refuse("the header promises only " + Twine(promised) + " entries");
  return std::move(entries);
}

Expected<ListedEntries> mlir::raddle::parseMatrixMarket(StringRef text) {
  return Parser(text).parse();
}
