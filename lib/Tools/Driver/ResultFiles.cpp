#include "ResultFiles.h"

#include "Compression.h"
#include "SparseValues.h"
#include "Values.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::Error;

StringRef raddle::findObstacleToWriting(Type type, FileFormat format) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (isMatrixMarket(format) && shaped && shaped.getRank() > 2)
    return "has too many dimensions for a .mtx file";
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  if (complex && !isa<FloatType>(complex.getElementType()) &&
      holdsEntries(format))
    return "has complex integers, which only a .npy file holds";
  return {};
}

//===----------------------------------------------------------------------===//
// Matrix Market
//===----------------------------------------------------------------------===//

static StringRef getField(const Array &values) {
  Type element = values.getElementType();
  if (!element.isIntOrIndex())
    return isa<ComplexType>(element) ? "complex" : "real";
  // SciPy's own word, which other readers lack.
  bool exceedsInt64 =
      element.isUnsignedInteger(64) &&
      llvm::any_of(llvm::seq(values.getNumElements()), [&](int64_t index) {
        return values.getBits(index).isNegative();
      });
  return exceedsInt64 ? "unsigned-integer" : "integer";
}

static void writeValue(raw_ostream &os, const Array &values, int64_t index) {
  Type element = values.getElementType();
  if (element.isInteger(1))
    os << values.getBits(index).getZExtValue();
  else if (element.isIntOrIndex())
    os << values.formatElement(index);
  else if (isa<FloatType>(element))
    os << llvm::format("%.17g", values.getFloat(index));
  else
    os << llvm::format("%.17g %.17g", values.getFloat(2 * index),
                       values.getFloat((2 * index) + 1));
  os << '\n';
}

/// A vector is one column.
static std::array<int64_t, 2> padToMatrix(ArrayRef<int64_t> given,
                                          int64_t filler) {
  std::array<int64_t, 2> pair = {filler, filler};
  llvm::copy(given, pair.begin());
  return pair;
}

static void writeArrayText(raw_ostream &os, const Array &array) {
  auto [rows, columns] = padToMatrix(array.getShape(), 1);
  os << "%%MatrixMarket matrix array " << getField(array) << " general\n"
     << rows << ' ' << columns << '\n';
  for (int64_t at = 0; at < rows * columns; ++at)
    writeValue(os, array, ((at % rows) * columns) + (at / rows));
}

static void writeCoordinateText(raw_ostream &os, const HostPattern &pattern,
                                const Array &values, const Format &format) {
  auto [rows, columns] = padToMatrix(format.getShape(pattern), 1);
  os << "%%MatrixMarket matrix coordinate " << getField(values) << " general\n"
     << rows << ' ' << columns << ' ' << values.getNumElements() << '\n';
  format.forEachEntry(pattern, [&](ArrayRef<int64_t> place, int64_t slot) {
    auto [row, column] = padToMatrix(place, 0);
    writeValue(os << row + 1 << ' ' << column + 1 << ' ', values, slot);
  });
}

static Error writeText(raw_ostream &os, FileFormat format,
                       function_ref<void(raw_ostream &)> write) {
  if (format == FileFormat::MatrixMarket) {
    write(os);
    return Error::success();
  }
  std::string text;
  llvm::raw_string_ostream plain(text);
  write(plain);
  return writeGzip(os, text);
}

//===----------------------------------------------------------------------===//
// .npz
//===----------------------------------------------------------------------===//

static ZipMember makeMember(StringRef name, const Array &array) {
  ZipMember member{(name + ".npy").str(), {}};
  llvm::raw_string_ostream os(member.contents);
  writeNpy(os, array);
  return member;
}

static ZipMember makeMember(StringRef name, DType dtype,
                            ArrayRef<int64_t> shape, StringRef bytes) {
  ZipMember member{(name + ".npy").str(), {}};
  llvm::raw_string_ostream os(member.contents);
  writeNpyHeader(os, dtype, shape);
  os << bytes;
  return member;
}

static ZipMember makeMember(StringRef name, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> integers) {
  return makeMember(name, {'i', 8}, shape,
                    {reinterpret_cast<const char *>(integers.data()),
                     integers.size() * sizeof(int64_t)});
}

/// SciPy has no floats narrower than f32.
static Array widenForSciPy(const Array &values) {
  if (!isa<FloatType>(values.getNumberType()) || values.getNumberBits() >= 32)
    return values;
  Type element = Float32Type::get(values.getElementType().getContext());
  if (isa<ComplexType>(values.getElementType()))
    element = ComplexType::get(element);
  Array wide(element, values.getShape());
  for (int64_t number = 0; number < wide.getNumNumbers(); ++number)
    wide.setFloat(number, values.getFloat(number));
  return wide;
}

/// SciPy's name for a type of CSR or CSC. Any other is written as COO.
static StringRef getSciPyFormat(const Format &format) {
  for (unsigned major : {0, 1})
    if (format.levels == SmallVector<Level>{{Level::Dense, {major}},
                                            {Level::Compressed, {1 - major}}})
      return major == 0 ? "csr" : "csc";
  return "coo";
}

static Error writeSciPyArchive(raw_ostream &os, const HostPattern &pattern,
                               const Array &values, const Format &format) {
  SmallVector<int64_t> shape = format.getShape(pattern);
  int64_t rank = std::ssize(shape), count = values.getNumElements();
  StringRef name = getSciPyFormat(format);
  std::vector<ZipMember> members;
  members.push_back(makeMember("format", {'S', 3}, {}, name));
  members.push_back(makeMember("shape", rank, shape));
  members.push_back(makeMember("_is_array", {'b', 1}, {}, "\1"));
  members.push_back(makeMember("data", widenForSciPy(values)));
  if (name != "coo") {
    for (auto [own, array] :
         llvm::zip_equal(std::array{"indptr", "indices"}, pattern.arrays))
      members.push_back(makeMember(own, std::ssize(array), array));
    return writeZip(os, members);
  }

  std::vector<int64_t> all(rank * count);
  format.forEachEntry(pattern, [&](ArrayRef<int64_t> place, int64_t slot) {
    for (auto [dim, coordinate] : llvm::enumerate(place))
      all[(dim * count) + slot] = coordinate;
  });
  if (rank == 2) {
    members.push_back(
        makeMember("row", count, ArrayRef(all).take_front(count)));
    members.push_back(makeMember("col", count, ArrayRef(all).take_back(count)));
  } else {
    members.push_back(makeMember("coords", {rank, count}, all));
  }
  return writeZip(os, members);
}

Error raddle::writeDense(raw_ostream &os, const Array &array,
                         FileFormat format) {
  if (isMatrixMarket(format))
    return writeText(os, format,
                     [&](raw_ostream &text) { writeArrayText(text, array); });
  if (format == FileFormat::Npz)
    return writeZip(os, makeMember("arr_0", array));
  writeNpy(os, array);
  return Error::success();
}

Error raddle::writeSparse(raw_ostream &os, ArrayRef<Array> flat, Type type,
                          FileFormat format) {
  Format storage(type);
  auto [pattern, values] = splitFlatArrays(flat, storage);
  if (format == FileFormat::Npz)
    return writeSciPyArchive(os, pattern, values, storage);
  return writeText(os, format, [&](raw_ostream &text) {
    writeCoordinateText(text, pattern, values, storage);
  });
}
