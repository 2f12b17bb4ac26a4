#include "Npy.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace mlir::raddle;

constexpr StringLiteral kMagic = "\x93NUMPY";
/// NumPy's own limit.
constexpr size_t kMaxRank = 64;

std::string DType::getName() const {
  std::string bits = std::to_string(8 * bytes);
  switch (kind) {
  case 'b':
    return "bool";
  case 'i':
    return "int" + bits;
  case 'u':
    return "uint" + bits;
  case 'f':
    return "float" + bits;
  case 'c':
    return "complex" + bits;
  default:
    return "void" + bits;
  }
}

namespace {
/// The header is a Python dictionary with these three keys.
struct Header {
  std::optional<StringRef> descr;
  std::optional<bool> fortranOrder;
  std::optional<SmallVector<int64_t>> shape;
};

class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  Expected<Header> parse() {
    Header header;
    bool wellFormed = parseList("{", "}", [&] { return parseEntry(header); });
    if (structured)
      return createStringError("structured dtypes are not supported");
    if (!wellFormed || !rest.trim().empty() || !header.descr ||
        !header.fortranOrder || !header.shape)
      return createStringError("the .npy header is malformed");
    return header;
  }

private:
  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  bool parseList(StringRef open, StringRef close, function_ref<bool()> item) {
    if (!consume(open))
      return false;
    while (!consume(close)) {
      if (!item())
        return false;
      if (!consume(","))
        return consume(close);
    }
    return true;
  }

  std::optional<StringRef> parseString() {
    for (StringRef quote : {"'", "\""}) {
      if (!consume(quote))
        continue;
      StringRef text;
      std::tie(text, rest) = rest.split(quote);
      return text;
    }
    return std::nullopt;
  }

  bool parseSize(SmallVectorImpl<int64_t> &shape) {
    rest = rest.ltrim();
    int64_t size = 0;
    if (rest.consumeInteger(10, size) || size < 0 || shape.size() == kMaxRank)
      return false;
    shape.push_back(size);
    return true;
  }

  bool parseEntry(Header &header) {
    std::optional<StringRef> key = parseString();
    if (!key || !consume(":"))
      return false;
    if (*key == "descr") {
      structured = consume("[");
      header.descr = parseString();
      return header.descr.has_value();
    }
    if (*key == "fortran_order") {
      header.fortranOrder = consume("True");
      return *header.fortranOrder || consume("False");
    }
    header.shape.emplace();
    return *key == "shape" &&
           parseList("(", ")", [&] { return parseSize(*header.shape); });
  }

  StringRef rest;
  bool structured = false;
};
} // namespace

/// Splits the header's text off the front of the file.
static Expected<StringRef> takeHeaderText(StringRef &file) {
  if (file.starts_with("PK"))
    return createStringError(
        "this is a .npz archive, not a .npy file; name it .npz");
  if (!file.empty() && kMagic.starts_with(file))
    return createStringError("the file is cut off in its header");
  if (!file.consume_front(kMagic))
    return createStringError(file.empty() ? "the file is empty"
                                          : "this is not a .npy file");
  unsigned version = static_cast<uint8_t>(file.front());
  if (version < 1 || version > 3)
    return createStringError("version %u of the .npy format is not supported",
                             version);
  size_t start = version == 1 ? 4 : 6;
  if (file.size() < start)
    return createStringError("the file is cut off in its header");
  size_t length = version == 1 ? support::endian::read16le(file.data() + 2)
                               : support::endian::read32le(file.data() + 2);
  if (file.size() - start < length)
    return createStringError("the file is cut off in its header");
  StringRef text = file.substr(start, length);
  file = file.drop_front(start + length);
  return text;
}

static Expected<DType> parseDType(StringRef descr) {
  StringRef code = descr.ltrim("<>|=");
  DType dtype{code.empty() ? '\0' : code.front(), 0};
  if (!StringRef("biufcV").contains(dtype.kind) ||
      code.drop_front().getAsInteger(10, dtype.bytes) ||
      !is_contained({1, 2, 4, 8, 16, 32}, dtype.bytes) ||
      (dtype.kind == 'c' && dtype.bytes == 1)) {
    std::string quoted;
    raw_string_ostream(quoted).write_escaped(descr.take_front(40));
    return createStringError("dtype '" + quoted + "' is not a numeric type");
  }
  return dtype;
}

/// In Fortran order the first index changes fastest.
static void copyFromFortranOrder(StringRef data, NpyArray &array) {
  size_t rank = array.shape.size();
  SmallVector<int64_t> strides(rank, array.dtype.bytes);
  for (size_t dim = 1; dim < rank; ++dim)
    strides[dim] = strides[dim - 1] * array.shape[dim - 1];
  SmallVector<int64_t> indices(rank);
  int64_t from = 0;
  for (size_t to = 0; to < data.size(); to += array.dtype.bytes) {
    std::memcpy(&array.bytes[to], data.data() + from, array.dtype.bytes);
    for (size_t dim = rank; dim-- > 0;) {
      from += strides[dim];
      if (++indices[dim] < array.shape[dim])
        break;
      from -= strides[dim] * std::exchange(indices[dim], 0);
    }
  }
}

Expected<NpyArray> mlir::raddle::parseNpy(StringRef file) {
  Expected<StringRef> text = takeHeaderText(file);
  if (!text)
    return text.takeError();
  Expected<Header> header = HeaderParser(*text).parse();
  if (!header)
    return header.takeError();
  Expected<DType> dtype = parseDType(*header->descr);
  if (!dtype)
    return dtype.takeError();

  // Strides must not overflow, even where a size of zero leaves no elements.
  int64_t bytes = dtype->bytes;
  for (int64_t size : *header->shape)
    if (MulOverflow(bytes, std::max<int64_t>(size, 1), bytes))
      return createStringError("the shape in the header is too large");
  size_t expected = is_contained(*header->shape, 0) ? 0 : bytes;
  if (file.size() != expected)
    return createStringError(
        "the file is %s: its header promises %zu bytes of data, and it has %zu",
        file.size() < expected ? "cut off" : "too long", expected, file.size());

  NpyArray array{*dtype, *header->shape, {file.begin(), file.end()}};
  if (*header->fortranOrder)
    copyFromFortranOrder(file, array);
  if (header->descr->starts_with(">")) {
    int64_t number = dtype->kind == 'c' ? dtype->bytes / 2 : dtype->bytes;
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += number)
      std::reverse(at, at + number);
  }
  return array;
}

void mlir::raddle::writeNpyHeader(raw_ostream &os, DType dtype,
                                  ArrayRef<int64_t> shape) {
  std::string text;
  raw_string_ostream header(text);
  header << "{'descr': '" << (dtype.bytes == 1 ? '|' : '<') << dtype.kind
         << dtype.bytes << "', 'fortran_order': False, 'shape': (";
  interleaveComma(shape, header);
  header << (shape.size() == 1 ? ",), }" : "), }");
  // The elements start on a multiple of 64 bytes.
  size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  header.indent(alignTo(unpadded, 64) - unpadded) << '\n';
  os << kMagic << '\1' << '\0';
  support::endian::write<uint16_t>(os, text.size(), endianness::little);
  os << text;
}
