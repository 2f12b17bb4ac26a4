// A layout says which thread and register holds each element of a tile.
//
// Write an element's coordinates as bits. Then a layout is a linear map from
// the bits of a register number, a lane and a warp to those ("Linear Layouts",
// arXiv 2505.23819). The accumulator of one m16n8 `mma.sync` is
//
//     register bits -> n0, m3        lane bits -> n1, n2, m0, m1, m2
//
// so register 3 of lane 5 holds m = 8 + 1 and n = 1 + 2. A bit that maps to
// nothing makes copies: after a row sum, the lanes that ran along the row all
// hold the result. A swizzle in shared memory is a linear map too, so addresses
// are a composition, and bank conflicts are a difference of two ranks.
//
// A size that is no power of two is a power of two, its core, times an odd
// count of repeats: 768 is 3 times 256. Repeats are further registers,
// unless the warps have an odd factor too: three warpgroups share 192 rows.

#ifndef RADDLE_CORE_LAYOUT_LAYOUT_H
#define RADDLE_CORE_LAYOUT_LAYOUT_H

#include "raddle/Core/Layout/LinearMap.h"
#include "llvm/ADT/ArrayRef.h"

#include <optional>

namespace mlir::raddle {

using Coordinates = SmallVector<int64_t, 4>;

/// A tile's sizes, and how its coordinates are packed: the bits of the cores
/// side by side, the last dimension's lowest.
class TileShape {
public:
  TileShape() = default;
  explicit TileShape(ArrayRef<int64_t> sizes) : sizes(sizes) {}

  ArrayRef<int64_t> getSizes() const { return sizes; }
  unsigned getRank() const { return sizes.size(); }
  unsigned getCoreBits(unsigned dim) const;
  unsigned getCoreBits() const;
  int64_t getRepeats() const;
  int64_t getNumElements() const { return getRepeats() << getCoreBits(); }

  /// Bit `bit` of the coordinate `dim`, packed; 0 past the end of its core.
  uint32_t getBit(unsigned dim, unsigned bit) const;
  uint32_t getDimBits(unsigned dim) const;

  /// The bits within the cores, and the row-major number of the repeat.
  std::pair<uint32_t, int64_t> pack(ArrayRef<int64_t> coordinates) const;
  Coordinates unpack(uint32_t bits, int64_t repeat = 0) const;

  bool operator==(const TileShape &) const = default;

private:
  unsigned getShift(unsigned dim) const;

  Coordinates sizes;
};

/// Each column is one bit or none, and each bit has one column. So a thread's
/// coordinates and a register's add up to the element's.
struct Layout {
  /// What one group of warps holds.
  TileShape shape;
  LinearMap registers, lanes, warps;
  /// An odd number. The groups lie side by side along `groupDim`, or else hold
  /// copies.
  int64_t groups = 1;
  std::optional<unsigned> groupDim = {};

  /// Of the whole tile.
  Coordinates getSizes() const;
  int64_t getNumWarps() const { return groups << warps.size(); }
  int64_t getNumRegisters() const {
    return shape.getRepeats() << registers.size();
  }
  /// Lane bits, then warp bits: the bits of a thread's number.
  LinearMap getThreads() const;
  /// What `reg` holds in thread 0.
  Coordinates getCoordinates(int64_t reg) const;
  /// The inverse of getCoordinates.
  int64_t findRegister(ArrayRef<int64_t> coordinates) const;

  /// The layout of a smaller or reordered tile that needs no data from other
  /// threads. Its dimension `d` runs along `from[d]` of this one; one of size 1
  /// runs along none. Dimensions that nothing runs along become copies.
  Layout project(ArrayRef<int64_t> sizes, ArrayRef<int64_t> from) const;

  /// Gives `dim` another size, and each thread all of it: an operand of FMAs.
  Layout inRegisters(unsigned dim, int64_t size) const;

  /// The layout of a tile of which this is a slice, or of a slice of this one.
  /// The other slices lie in further registers.
  Layout extend(ArrayRef<int64_t> sizes) const;
  /// A slice whose start and size along `dim` are multiples of this has each
  /// element in the thread that has it here.
  int64_t getThreadSpan(unsigned dim) const;

  /// The layout of the same bits as elements of another width: `dim`
  /// has `size`, which is its own times or over a power of two. The
  /// parts of a wide element are registers, and threads that hold different
  /// parts hold copies of the whole.
  Layout reinterpret(unsigned dim, int64_t size) const;

  /// Gives each group all of the tile.
  Layout ungrouped() const;

  /// Reorders `dim` as the columns of `like` would be, if what a thread holds
  /// of them lay side by side. A product comes out the same if its operands
  /// agree on the order.
  Layout renumber(unsigned dim, const Layout &like) const;

  bool operator==(const Layout &) const = default;

  /// Each thread holds vectors of `width` elements along `fastest`, and a warp
  /// holds neighbouring vectors. Warps take the rows first, so that a row's
  /// reduction stays within a warp where it can.
  static Layout blocked(ArrayRef<int64_t> sizes, unsigned fastest,
                        int64_t width, int64_t numWarps);
  /// The M x N accumulator of `mma.sync`, or of FMAs on 4 x 4 patches.
  static Layout mmaAccumulator(ArrayRef<int64_t> sizes, int64_t numWarps);
  static Layout fmaAccumulator(ArrayRef<int64_t> sizes, int64_t numWarps);
  /// The same with whole rows in each warp, as `wgmma` and a softmax need them.
  /// Which thread has a row does not depend on N.
  static Layout mmaRows(ArrayRef<int64_t> sizes, int64_t numWarps);
  static Layout fmaRows(ArrayRef<int64_t> sizes, int64_t numWarps);
  /// The M x `k` (operand 0) or `k` x N (operand 1) tile for this
  /// accumulator. `perWord` elements share a 32-bit register.
  Layout mmaOperand(unsigned operand, int64_t k, int64_t perWord) const;
};

llvm::hash_code hash_value(const Layout &layout);

} // namespace mlir::raddle

#endif // RADDLE_CORE_LAYOUT_LAYOUT_H
