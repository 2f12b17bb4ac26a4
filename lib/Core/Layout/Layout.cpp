#include "raddle/Core/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <utility>

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kLaneBits = 5;

unsigned TileShape::getCoreBits(unsigned dim) const {
  return std::countr_zero(static_cast<uint64_t>(sizes[dim]));
}

unsigned TileShape::getShift(unsigned dim) const {
  unsigned shift = 0;
  for (unsigned later = dim + 1; later < getRank(); ++later)
    shift += getCoreBits(later);
  return shift;
}

unsigned TileShape::getCoreBits() const {
  return sizes.empty() ? 0 : getShift(0) + getCoreBits(0);
}

int64_t TileShape::getRepeats() const {
  int64_t repeats = 1;
  for (auto [dim, size] : llvm::enumerate(sizes))
    repeats *= size >> getCoreBits(dim);
  return repeats;
}

uint32_t TileShape::getBit(unsigned dim, unsigned bit) const {
  return bit < getCoreBits(dim) ? 1U << (getShift(dim) + bit) : 0;
}

uint32_t TileShape::getDimBits(unsigned dim) const {
  return ((1U << getCoreBits(dim)) - 1) << getShift(dim);
}

std::pair<uint32_t, int64_t>
TileShape::pack(ArrayRef<int64_t> coordinates) const {
  uint32_t bits = 0;
  int64_t repeat = 0;
  for (auto [dim, coordinate] : llvm::enumerate(coordinates)) {
    unsigned core = getCoreBits(dim);
    bits = bits << core | (coordinate & ((1U << core) - 1));
    repeat = repeat * (sizes[dim] >> core) + (coordinate >> core);
  }
  return {bits, repeat};
}

Coordinates TileShape::unpack(uint32_t bits, int64_t repeat) const {
  Coordinates coordinates(getRank());
  for (unsigned dim = getRank(); dim-- > 0;) {
    unsigned core = getCoreBits(dim);
    int64_t repeats = sizes[dim] >> core;
    coordinates[dim] = (repeat % repeats) << core | (bits & ((1U << core) - 1));
    bits >>= core;
    repeat /= repeats;
  }
  return coordinates;
}

llvm::hash_code raddle::hash_value(const Layout &layout) {
  return llvm::hash_combine(layout.shape.getSizes(),
                            ArrayRef(layout.registers.columns),
                            ArrayRef(layout.lanes.columns),
                            ArrayRef(layout.warps.columns), layout.groups);
}

Coordinates Layout::getSizes() const {
  Coordinates sizes(shape.getSizes());
  if (groupDim)
    sizes[*groupDim] *= groups;
  return sizes;
}

/// What one group holds of a tile.
static TileShape share(ArrayRef<int64_t> sizes, int64_t groups,
                       std::optional<unsigned> groupDim) {
  Coordinates own(sizes);
  if (groupDim)
    own[*groupDim] /= groups;
  return TileShape(own);
}

/// `layout`'s threads and registers, with their bits sent through `keep`.
static Layout carry(const Layout &layout, const LinearMap &keep,
                    const TileShape &shape, std::optional<unsigned> groupDim) {
  Layout result{shape,
                layout.registers.then(keep),
                layout.lanes.then(keep),
                layout.warps.then(keep),
                layout.groups,
                groupDim};
  llvm::erase(result.registers.columns, 0U);
  return result;
}

LinearMap Layout::getThreads() const {
  LinearMap threads = lanes;
  threads.columns.append(warps.columns);
  return threads;
}

Coordinates Layout::getCoordinates(int64_t reg) const {
  return shape.unpack(registers.apply(reg), reg >> registers.size());
}

int64_t Layout::findRegister(ArrayRef<int64_t> coordinates) const {
  auto [bits, repeat] = shape.pack(coordinates);
  int64_t reg = repeat << registers.size();
  for (auto [bit, column] : llvm::enumerate(registers.columns))
    if (bits & column)
      reg |= int64_t{1} << bit;
  return reg;
}

Layout Layout::project(ArrayRef<int64_t> sizes, ArrayRef<int64_t> from) const {
  std::optional<unsigned> shared;
  for (unsigned dim = 0; dim < sizes.size(); ++dim)
    if (sizes[dim] != 1 && groupDim == from[dim])
      shared = dim;
  TileShape projected = share(sizes, groups, shared);
  LinearMap keep;
  keep.columns.resize(shape.getCoreBits());
  for (unsigned dim = 0; dim < sizes.size(); ++dim)
    for (unsigned bit = 0; bit < projected.getCoreBits(dim); ++bit)
      keep.columns[std::countr_zero(shape.getBit(from[dim], bit))] =
          projected.getBit(dim, bit);
  return carry(*this, keep, projected, shared);
}

namespace {
/// Deals the bits of each dimension, lowest first, to registers, lanes and
/// warps.
class Dealer {
public:
  /// The warps' odd factor takes the first dimension that it divides.
  Dealer(ArrayRef<int64_t> sizes, int64_t numWarps)
      : warpBits(std::countr_zero(static_cast<uint64_t>(numWarps))),
        dealt(sizes.size()) {
    layout.groups = numWarps >> warpBits;
    for (unsigned dim = sizes.size(); layout.groups != 1 && dim-- > 0;)
      if (sizes[dim] % layout.groups == 0)
        layout.groupDim = dim;
    layout.shape = share(sizes, layout.groups, layout.groupDim);
  }

  unsigned getLeft(unsigned dim) const {
    return layout.shape.getCoreBits(dim) - dealt[dim];
  }
  /// Deals at most `count` bits.
  void deal(LinearMap Layout::*to, unsigned dim, unsigned count) {
    for (count = std::min(count, getLeft(dim)); count > 0; --count)
      (layout.*to).columns.push_back(layout.shape.getBit(dim, dealt[dim]++));
  }
  /// Deals until `to` has `size` bits, which make copies once `dims` run out.
  void fill(LinearMap Layout::*to, ArrayRef<unsigned> dims, unsigned size) {
    for (unsigned dim : dims)
      deal(to, dim, size - (layout.*to).size());
    (layout.*to).columns.resize(size);
  }
  /// Gives each warp a patch of an M x N tile that is as square as can be, so
  /// that it reads the fewest operands.
  Layout finishMatrix() {
    unsigned inPatch[] = {getLeft(0), getLeft(1)};
    for (unsigned bit = 0; bit < warpBits && inPatch[0] + inPatch[1]; ++bit) {
      bool taller = inPatch[0] + dealt[0] >= inPatch[1] + dealt[1];
      --inPatch[inPatch[1] == 0 || (taller && inPatch[0] != 0) ? 0 : 1];
    }
    deal(&Layout::registers, 1, inPatch[1]);
    deal(&Layout::registers, 0, inPatch[0]);
    fill(&Layout::warps, {1, 0}, warpBits);
    return layout;
  }

  Layout finishRows() {
    fill(&Layout::warps, 0, warpBits);
    deal(&Layout::registers, 1, getLeft(1));
    deal(&Layout::registers, 0, getLeft(0));
    return layout;
  }
  /// The 16 x 8 patch of one `mma.sync`.
  Dealer &dealInstruction() {
    deal(&Layout::registers, 1, 1);
    deal(&Layout::lanes, 1, 2);
    deal(&Layout::lanes, 0, 3);
    deal(&Layout::registers, 0, 1);
    return *this;
  }

  Layout layout;
  const unsigned warpBits;

private:
  SmallVector<unsigned> dealt;
};
} // namespace

Layout Layout::blocked(ArrayRef<int64_t> sizes, unsigned fastest, int64_t width,
                       int64_t numWarps) {
  SmallVector<unsigned> order = {fastest};
  for (unsigned dim = sizes.size(); dim-- > 0;)
    if (dim != fastest)
      order.push_back(dim);
  Dealer dealer(sizes, numWarps);
  dealer.deal(&Layout::registers, fastest, llvm::Log2_64(width));
  dealer.fill(&Layout::lanes, order, kLaneBits);
  dealer.fill(&Layout::warps,
              llvm::to_vector(llvm::seq<unsigned>(sizes.size())),
              dealer.warpBits);
  for (unsigned dim : order)
    dealer.deal(&Layout::registers, dim, dealer.getLeft(dim));
  return dealer.layout;
}

Layout Layout::mmaAccumulator(ArrayRef<int64_t> sizes, int64_t numWarps) {
  return Dealer(sizes, numWarps).dealInstruction().finishMatrix();
}

Layout Layout::mmaRows(ArrayRef<int64_t> sizes, int64_t numWarps) {
  return Dealer(sizes, numWarps).dealInstruction().finishRows();
}

Layout Layout::fmaRows(ArrayRef<int64_t> sizes, int64_t numWarps) {
  Dealer dealer(sizes, numWarps);
  auto getSpare = [&](unsigned dim, unsigned threadBits) {
    return std::clamp(dealer.getLeft(dim), threadBits, threadBits + 2) -
           threadBits;
  };
  dealer.deal(&Layout::registers, 1, getSpare(1, 3));
  dealer.deal(&Layout::registers, 0, getSpare(0, 2 + dealer.warpBits));
  dealer.deal(&Layout::lanes, 1, 3);
  dealer.fill(&Layout::lanes, 0, kLaneBits);
  return dealer.finishRows();
}

Layout Layout::fmaAccumulator(ArrayRef<int64_t> sizes, int64_t numWarps) {
  Dealer dealer(sizes, numWarps);
  // A small tile has its patches shrink before any thread goes idle.
  int spare = static_cast<int>(dealer.layout.shape.getCoreBits() - kLaneBits -
                               dealer.warpBits);
  dealer.deal(&Layout::registers, 1, std::clamp((spare + 1) / 2, 0, 2));
  dealer.deal(&Layout::registers, 0, std::clamp(spare / 2, 0, 2));
  dealer.deal(&Layout::lanes, 1, 3);
  dealer.fill(&Layout::lanes, {0, 1}, kLaneBits);
  return dealer.finishMatrix();
}

Layout Layout::extend(ArrayRef<int64_t> sizes) const {
  TileShape whole = share(sizes, groups, groupDim);
  LinearMap keep;
  for (unsigned dim = shape.getRank(); dim-- > 0;)
    for (unsigned bit = 0; bit < shape.getCoreBits(dim); ++bit)
      keep.columns.push_back(whole.getBit(dim, bit));
  Layout result = carry(*this, keep, whole, groupDim);
  for (unsigned bit = 0; bit < whole.getCoreBits(); ++bit)
    if (!(keep.getReachedBits() >> bit & 1))
      result.registers.columns.push_back(1U << bit);
  return result;
}

Layout Layout::inRegisters(unsigned dim, int64_t size) const {
  Coordinates sizes(shape.getSizes());
  sizes[dim] = size;
  TileShape resized(sizes);
  LinearMap keep;
  for (unsigned own = shape.getRank(); own-- > 0;)
    for (unsigned bit = 0; bit < shape.getCoreBits(own); ++bit)
      keep.columns.push_back(own == dim ? 0 : resized.getBit(own, bit));
  Layout result =
      carry(*this, keep, resized, groupDim == dim ? std::nullopt : groupDim);
  for (unsigned bit = 0; bit < resized.getCoreBits(dim); ++bit)
    result.registers.columns.push_back(resized.getBit(dim, bit));
  return result;
}

int64_t Layout::getThreadSpan(unsigned dim) const {
  if (groupDim == dim)
    return getSizes()[dim];
  return static_cast<int64_t>(
      llvm::NextPowerOf2(shape.unpack(getThreads().getReachedBits())[dim]));
}

Layout Layout::reinterpret(unsigned dim, int64_t size) const {
  Coordinates sizes = getSizes();
  sizes[dim] = size;
  TileShape other = share(sizes, groups, groupDim);
  int shift = static_cast<int>(other.getCoreBits(dim) - shape.getCoreBits(dim));
  LinearMap keep;
  for (unsigned own = shape.getRank(); own-- > 0;)
    for (int bit = 0; std::cmp_less(bit, shape.getCoreBits(own)); ++bit) {
      int moved = own == dim ? bit + shift : bit;
      keep.columns.push_back(moved < 0 ? 0 : other.getBit(own, moved));
    }
  Layout result = carry(*this, keep, other, groupDim);
  for (int bit = shift; bit-- > 0;)
    result.registers.columns.insert(result.registers.columns.begin(),
                                    other.getBit(dim, bit));
  return result;
}

Layout Layout::ungrouped() const {
  return {TileShape(getSizes()), registers, lanes, warps, groups};
}

Layout Layout::renumber(unsigned dim, const Layout &like) const {
  SmallVector<uint32_t> order;
  for (const LinearMap *map : {&like.registers, &like.lanes, &like.warps})
    for (uint32_t column : map->columns)
      if (int64_t step = like.shape.unpack(column)[1])
        order.push_back(shape.getBit(dim, llvm::Log2_64(step)));
  LinearMap keep;
  for (unsigned bit = 0; bit < shape.getCoreBits(); ++bit)
    keep.columns.push_back(1U << bit);
  for (auto [place, column] : llvm::enumerate(order))
    keep.columns[std::countr_zero(column)] = shape.getBit(dim, place);
  return carry(*this, keep, shape, groupDim);
}

Layout Layout::mmaOperand(unsigned operand, int64_t k, int64_t perWord) const {
  Layout result = inRegisters(1 - operand, k);
  unsigned wordBits = llvm::Log2_64(perWord);
  auto deep = [&](unsigned bit) {
    return result.shape.getBit(1 - operand, bit);
  };
  auto wide = [&](unsigned bit) { return result.shape.getBit(operand, bit); };
  result.lanes.columns = {deep(wordBits), deep(wordBits + 1), wide(0), wide(1),
                          wide(2)};

  // The registers of one instruction come first, in the order of its operands.
  LinearMap fragment;
  for (unsigned bit = 0; bit < wordBits; ++bit)
    fragment.columns.push_back(deep(bit));
  if (operand == 0)
    fragment.columns.push_back(wide(3));
  if (uint32_t secondHalf = deep(wordBits + 2))
    fragment.columns.push_back(secondHalf);
  uint32_t taken = fragment.getReachedBits() | result.lanes.getReachedBits();
  for (uint32_t column : result.registers.columns)
    if (!(column & taken))
      fragment.columns.push_back(column);
  result.registers = fragment;
  return result;
}
