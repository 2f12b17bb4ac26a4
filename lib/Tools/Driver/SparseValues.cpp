#include "SparseValues.h"

#include "Numbers.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Dialect/Raddle.h"

#include <unistd.h>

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

void raddle::dropUnitDims(ListedEntries &entries, size_t rank) {
  SmallVector<int64_t> &shape = entries.shape;
  if (shape.size() != 2 || rank >= 2 ||
      static_cast<size_t>(llvm::count(shape, 1)) < 2 - rank)
    return;
  size_t kept = shape[0] == 1;
  std::vector<int64_t> &all = entries.coordinates;
  for (size_t entry = 0; entry < all.size() / 2; ++entry)
    all[entry] = all[(2 * entry) + kept];
  all.resize(all.size() / 2 * rank);
  shape.assign(rank, shape[kept]);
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
        entries.integers.push_back(
            isUnsigned ? WideInteger{dense.getBits(number).getZExtValue()}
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

static Expected<Array> makeZeros(Type element, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> factors(shape);
  factors.push_back(getStorageBytes(element));
  if (!fitsInMemory(factors))
    return createStringError("as a dense array of shape " + formatShape(shape) +
                             ", it is larger than this machine's memory");
  return Array(element, shape);
}

static int64_t linearize(ArrayRef<int64_t> place, ArrayRef<int64_t> shape) {
  int64_t element = 0;
  for (auto [coordinate, size] : llvm::zip_equal(place, shape))
    element = (element * size) + coordinate;
  return element;
}

Expected<Array> raddle::spreadEntries(const ListedEntries &entries,
                                      Type element) {
  Expected<Array> dense = makeZeros(element, entries.shape);
  if (!dense)
    return dense;
  size_t rank = entries.shape.size();
  std::vector<int64_t> slots(entries.integers.size() +
                             (entries.reals.size() >> entries.isComplex));
  for (auto [entry, slot] : llvm::enumerate(slots))
    slot = linearize(ArrayRef(entries.coordinates).slice(entry * rank, rank),
                     entries.shape);
  if (llvm::Error error = sumEntries(entries, slots, *dense))
    return error;
  return dense;
}

Expected<std::vector<Array>> raddle::packEntries(const ListedEntries &entries,
                                                 const Format &format) {
  Type element = format.type.getElementType();
  Expected<PackedEntries> packed =
      format.pack(entries.shape, entries.coordinates);
  if (!packed)
    return packed.takeError();
  Array values(element, packed->slots);
  if (llvm::Error error = sumEntries(entries, packed->slotOfEntry, values))
    return error;
  std::vector<Array> flat;
  for (auto [array, type] :
       llvm::zip(packed->pattern.arrays, format.getArrayTypes()))
    flat.push_back(makeIntegers(array, getElementTypeOrSelf(type)));
  flat.push_back(std::move(values));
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

std::pair<HostPattern, Array> raddle::splitFlatArrays(ArrayRef<Array> flat,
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
  auto [pattern, values] = splitFlatArrays(flat, format);
  SmallVector<int64_t> shape = format.getShape(pattern);
  int64_t bytes = getStorageBytes(values.getElementType());
  Expected<Array> dense = makeZeros(values.getElementType(), shape);
  if (!dense)
    return dense;
  format.forEachEntry(pattern, [&](ArrayRef<int64_t> place, int64_t slot) {
    std::memcpy(&dense->getBytes()[linearize(place, shape) * bytes],
                &values.getBytes()[slot * bytes], bytes);
  });
  return dense;
}
