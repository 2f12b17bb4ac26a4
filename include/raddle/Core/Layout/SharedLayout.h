// Where a tile's elements lie in shared memory, and what it costs to move them
// between there and registers.

#ifndef RADDLE_CORE_LAYOUT_SHAREDLAYOUT_H
#define RADDLE_CORE_LAYOUT_SHAREDLAYOUT_H

#include "raddle/Core/Layout/Layout.h"

#include <optional>

namespace mlir::raddle {

/// A tile that TMA or `wgmma` uses starts at a multiple of this.
constexpr int64_t kSwizzleAlignment = 1024;

struct SharedLayout {
  TileShape shape;
  int64_t elementBytes = 0;
  /// From packed coordinates to bytes. Bits from kPanelBit on count panels of
  /// `panelBytes`, where that is no power of two.
  LinearMap offsets;
  /// For each dimension, from one repeat to the next.
  Coordinates repeatBytes = {};
  int64_t panelBytes = 0;
  static constexpr unsigned kPanelBit = 24;

  int64_t getBytes() const { return shape.getNumElements() * elementBytes; }
  int64_t getOffset(ArrayRef<int64_t> coordinates) const;

  /// The order and swizzle in which writing `written` and reading `read`, a
  /// tile of the same shape or a slice, take the fewest wavefronts. With
  /// `coalesced`, 16-byte vectors along that dimension stay whole, for
  /// `cp.async`.
  static SharedLayout choose(const Layout &written, const Layout &read,
                             int64_t elementBytes,
                             std::optional<unsigned> coalesced = {});

  /// The layout that TMA and `wgmma` know. A matrix is cut along `inner` into
  /// panels of `getPitch` bytes, in which each line's 16-byte vectors are
  /// permuted by the line's number.
  static SharedLayout swizzled(ArrayRef<int64_t> sizes, int64_t elementBytes,
                               unsigned inner);
  int64_t getPitch(unsigned inner) const;
};

/// How the registers of a layout move to or from shared memory.
struct SharedAccess {
  enum Kind { Vector, Matrix, TransposedMatrix };
  Kind kind = Vector;
  /// The register bits that vary within one instruction, in its order. Each
  /// register with none of them set starts an instruction.
  LinearMap together;
  /// From a thread's number to the bits that it flips in the address.
  LinearMap threadOffsets;
  /// What one warp needs for the whole tile, and the least that its
  /// instructions could take.
  int64_t wavefronts = 0;
  int64_t idealWavefronts = 0;
  int64_t instructions = 0;

  /// Reads may use `ldmatrix`.
  static SharedAccess plan(const Layout &layout, const SharedLayout &shared,
                           bool isRead);
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_LAYOUT_SHAREDLAYOUT_H
