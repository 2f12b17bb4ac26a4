#include "SparseValues.h"

#include "mlir/IR/TypeUtilities.h"
#include "raddle/Dialect/Raddle.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <unistd.h>

#include <cmath>
#include <random>

using namespace mlir;
using namespace mlir::raddle;
using llvm::createStringError;
using llvm::Expected;

constexpr int64_t kRandomEntriesPerIndex = 8;

/// Leaves room for a copy.
static bool fitsInMemory(ArrayRef<int64_t> factors) {
  uint64_t bytes = 2;
  for (int64_t factor : factors)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, factor);
  return bytes / sysconf(_SC_PAGESIZE) <=
         static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES));
}

static Expected<ListedEntries> readAnyRank(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return createStringError("cannot read it: " + file.getError().message());
  return path.ends_with_insensitive(".npz")
             ? readNpz(path.str())
             : parseMatrixMarket((*file)->getBuffer());
}

Expected<ListedEntries> raddle::readEntries(StringRef path, int64_t rank) {
  Expected<ListedEntries> entries = readAnyRank(path);
  if (!entries || rank != 1 || entries->shape.size() != 2 ||
      !llvm::is_contained(entries->shape, 1))
    return entries;
  size_t kept = entries->shape[0] == 1;
  std::vector<int64_t> &all = entries->coordinates;
  for (size_t entry = 0; entry < all.size() / 2; ++entry)
    all[entry] = all[(2 * entry) + kept];
  all.resize(all.size() / 2);
  entries->shape.erase(entries->shape.begin() + 1 - kept);
  return entries;
}

ListedEntries raddle::listNonzeros(const Array &dense) {
  ListedEntries entries;
  entries.shape.assign(dense.getShape());
  entries.isComplex = isa<ComplexType>(dense.getElementType());
  bool isReal = isa<FloatType>(dense.getNumberType());
  bool isUnsigned =
      dense.getNumberBits() == 1 || dense.getElementType().isUnsignedInteger();
  int64_t parts = entries.isComplex ? 2 : 1;
  SmallVector<int64_t> place(entries.shape.size());
  for (int64_t element = 0; element < dense.getNumElements(); ++element) {
    auto numbers = llvm::seq(element * parts, (element + 1) * parts);
    if (llvm::all_of(numbers, [&](int64_t number) {
          return isReal ? dense.getFloat(number) == 0
                        : dense.getBits(number).isZero();
        }))
      continue;
    int64_t rest = element;
    for (auto [coordinate, size] :
         llvm::reverse(llvm::zip(place, entries.shape)))
      coordinate = std::exchange(rest, rest / size) % size;
    llvm::append_range(entries.coordinates, place);
    for (int64_t number : numbers) {
      if (isReal)
        entries.reals.push_back(dense.getFloat(number));
      else
        entries.integers.push_back(isUnsigned
                                       ? dense.getBits(number).getZExtValue()
                                       : dense.getBits(number).getSExtValue());
    }
  }
  return entries;
}

Expected<ListedEntries> raddle::makeRandomEntries(ArrayRef<int64_t> shape,
                                                  Type element, uint64_t seed) {
  int64_t longest = *llvm::max_element(shape);
  if (!fitsInMemory(
          {longest, kRandomEntriesPerIndex, 16, std::ssize(shape) + 2}))
    return createStringError("it is larger than this machine's memory");
  uint64_t elements = 1;
  for (int64_t size : shape)
    elements = llvm::SaturatingMultiply<uint64_t>(elements, size);
  auto count = static_cast<int64_t>(std::min<uint64_t>(
      longest * kRandomEntriesPerIndex, llvm::divideCeil(elements, 4)));

  ListedEntries entries;
  entries.shape.assign(shape);
  entries.isComplex = isa<ComplexType>(element);
  std::mt19937_64 generator(seed);
  for (int64_t entry = 0; entry < count; ++entry) {
    for (auto [dim, size] : llvm::enumerate(shape)) {
      uint64_t coordinate = generator() % size;
      entries.coordinates.push_back(dim == 0 ? generator() % (coordinate + 1)
                                             : coordinate);
    }
    for (int part = 0; part <= entries.isComplex; ++part) {
      if (element.isIntOrIndex())
        entries.integers.push_back(
            getStorageBytes(element) == 1 ? 1 : 1 + (generator() % 7));
      else
        entries.reals.push_back(
            (static_cast<double>(generator() >> 11) * 0x1p-52) - 1);
    }
  }
  return entries;
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

static Array makeIntegers(ArrayRef<int64_t> integers, Type type,
                          bool isScalar = false) {
  Array array(type, isScalar ? SmallVector<int64_t>()
                             : SmallVector<int64_t>{std::ssize(integers)});
  int64_t bytes = getStorageBytes(type);
  for (auto [item, integer] : llvm::enumerate(integers))
    std::memcpy(&array.getBytes()[item * bytes], &integer, bytes);
  array.clearUnusedBits();
  return array;
}

static Expected<Array> sumIntegers(const ListedEntries &entries,
                                   const PackedEntries &packed, Type type) {
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  std::vector<int64_t> sums(packed.slots);
  for (auto [entry, slot] : llvm::enumerate(packed.slotOfEntry)) {
    double real = entries.reals.empty() ? 0 : entries.reals[entry];
    bool isWhole = std::abs(real) < 0x1p63 && real == std::trunc(real);
    int64_t value = entries.reals.empty()
                        ? entries.integers[entry]
                        : static_cast<int64_t>(isWhole ? real : 0);
    if (!isWhole || ((type.isUnsignedInteger() || !llvm::isIntN(bits, value)) &&
                     (type.isSignedInteger() || !llvm::isUIntN(bits, value))))
      return createStringError(llvm::formatv(
          "the value of entry {0} is {1}, which is no integer of {2} bits",
          entry, isWhole ? std::to_string(value) : std::to_string(real), bits));
    sums[slot] =
        bits == 1
            ? sums[slot] | value
            : static_cast<int64_t>(static_cast<uint64_t>(sums[slot]) + value);
  }
  return makeIntegers(sums, type);
}

static Array sumReals(const ListedEntries &entries, const PackedEntries &packed,
                      Type type) {
  Array array(type, packed.slots);
  int64_t parts = isa<ComplexType>(type) ? 2 : 1;
  int64_t given = entries.isComplex ? 2 : 1;
  std::vector<double> sums(packed.slots * parts);
  for (auto [entry, slot] : llvm::enumerate(packed.slotOfEntry))
    for (int64_t part = 0; part < given; ++part)
      sums[(slot * parts) + part] +=
          entries.reals.empty() ? static_cast<double>(entries.integers[entry])
                                : entries.reals[(entry * given) + part];
  for (auto [number, sum] : llvm::enumerate(sums))
    array.setFloat(number, sum);
  return array;
}

Expected<std::vector<Array>> raddle::packEntries(const ListedEntries &entries,
                                                 const Format &format) {
  Type element = format.type.getElementType();
  if (entries.isComplex && !isa<ComplexType>(element))
    return createStringError("its values are complex");
  Expected<PackedEntries> packed =
      format.pack(entries.shape, entries.coordinates);
  if (!packed)
    return packed.takeError();
  Expected<Array> values = element.isIntOrIndex()
                               ? sumIntegers(entries, *packed, element)
                               : sumReals(entries, *packed, element);
  if (!values)
    return values.takeError();
  std::vector<Array> flat;
  for (auto [array, type] :
       llvm::zip(packed->pattern.arrays, format.getArrayTypes()))
    flat.push_back(makeIntegers(array, getElementTypeOrSelf(type)));
  flat.push_back(std::move(*values));
  for (int64_t size : packed->pattern.levelSizes)
    flat.push_back(makeIntegers(size, IndexType::get(element.getContext()),
                                /*isScalar=*/true));
  return flat;
}

//===----------------------------------------------------------------------===//
// Unpacking
//===----------------------------------------------------------------------===//

size_t raddle::countFlatArrays(TypeRange types) {
  size_t count = 0;
  for (Type type : types)
    count += isSparse(type) ? Format(type).getFlatTypes().size() : 1;
  return count;
}

static std::pair<HostPattern, Array> split(ArrayRef<Array> flat,
                                           const Format &format) {
  HostPattern pattern;
  for (const Array &size : flat.take_back(format.levels.size()))
    pattern.levelSizes.push_back(size.getBits(0).getSExtValue());
  flat = flat.drop_back(format.levels.size());
  for (const Array &array : flat.drop_back())
    for (auto [item, integer] :
         llvm::enumerate(pattern.arrays.emplace_back(array.getNumElements())))
      integer = array.getBits(item).getZExtValue();
  return {std::move(pattern),
          Array(flat.back()).reinterpret(format.type.getElementType())};
}

Expected<Array> raddle::makeDenseArray(ArrayRef<Array> flat,
                                       const Format &format) {
  auto [pattern, values] = split(flat, format);
  SmallVector<int64_t> shape = format.getShape(pattern);
  int64_t bytes = getStorageBytes(values.getElementType());
  SmallVector<int64_t> factors = shape;
  factors.push_back(bytes);
  if (!fitsInMemory(factors))
    return createStringError("as a dense array of shape " + formatShape(shape) +
                             ", it is larger than this machine's memory");
  Array dense(values.getElementType(), shape);
  format.forEachEntry(pattern, [&](ArrayRef<int64_t> place, int64_t slot) {
    int64_t element = 0;
    for (auto [coordinate, size] : llvm::zip_equal(place, shape))
      element = (element * size) + coordinate;
    std::memcpy(&dense.getBytes()[element * bytes],
                &values.getBytes()[slot * bytes], bytes);
  });
  return dense;
}

void raddle::writeMatrixMarket(raw_ostream &os, ArrayRef<Array> flat,
                               const Format &format) {
  auto [pattern, values] = split(flat, format);
  SmallVector<int64_t> shape = format.getShape(pattern);
  Type element = values.getElementType();
  bool isComplex = isa<ComplexType>(element);
  StringRef field = isComplex ? "complex" : "real";
  os << "%%MatrixMarket matrix coordinate "
     << (element.isIntOrIndex() ? "integer" : field) << " general\n"
     << shape[0] << ' ' << (shape.size() == 1 ? 1 : shape[1]) << ' '
     << values.getNumElements() << '\n';
  format.forEachEntry(pattern, [&](ArrayRef<int64_t> place, int64_t slot) {
    os << place[0] + 1 << ' ' << (place.size() == 1 ? 1 : place[1] + 1);
    if (element.isInteger(1))
      os << ' ' << values.getBits(slot).getZExtValue();
    else if (element.isIntOrIndex())
      os << ' ' << values.formatElement(slot);
    else
      for (int part = 0; part <= isComplex; ++part)
        os << llvm::format(
            " %.17g", values.getFloat(isComplex ? (2 * slot) + part : slot));
    os << '\n';
  });
}
