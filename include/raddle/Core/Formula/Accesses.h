// Along which axis, and how many elements at a time, a kernel can touch memory.
//
// These answers only steer schedules and layouts. The `distributed` stage
// proves each wide access again before it emits one.

#ifndef RADDLE_CORE_FORMULA_ACCESSES_H
#define RADDLE_CORE_FORMULA_ACCESSES_H

#include "raddle/Core/Formula/Products.h"

namespace mlir::raddle {

/// A position's value at `along` on one axis and 0 on the others. Dynamic sizes
/// get a value that no static one is likely to cancel.
int64_t probe(const Formula &formula, const Poly &position, Axis axis,
              int64_t along);

/// Whether `step` points further along `axis` is the next element in memory.
bool isContiguous(const Formula &formula, const Poly &position, Axis axis,
                  const Poly &step = 1);

/// The longest runs along `axis` throughout which each of `polys` is the same.
/// They are aligned, and a power of two up to 256.
int64_t findGrain(Formula &formula, ArrayRef<Poly> polys, Axis axis);

/// A coalesced access: each thread takes a vector of `width` elements along
/// `axis`, and neighbouring threads take neighbouring vectors.
struct Coalescing {
  Axis axis;
  int64_t width;
};

/// A batch of matrices in a flat tensor, whose tiles TMA can move.
struct Box {
  /// A dimension of its tensor map, in elements. A pad lies outside it.
  struct Dim {
    Poly size, stride;
    /// In terms of the Domain's positions.
    Poly coordinate;
  };

  /// Along a line, then across the lines.
  std::array<Axis, 2> axes;
  /// From the innermost out. The first runs along the lines, number `across`
  /// counts them, and the others are batches.
  SmallVector<Dim, 5> dims;
  size_t across;
  /// The elements before the first. The host knows it.
  Poly offset;
  /// Of a convolution's image, as `raddle.read_box` has them.
  SmallVector<int64_t> windows = {};
  Index taps = {};
  /// A tile's K must divide this, so that it stays within one tap. Or 0.
  int64_t run = 0;
};

class Accesses {
public:
  /// `assumed` replaces sizes, to try what knowing a divisor would gain.
  explicit Accesses(Formula &formula, std::map<AtomId, Poly> assumed = {})
      : formula(formula), assumed(std::move(assumed)) {}

  /// For a load or store over all of a tile's rows and columns. Those
  /// along one axis share a width, and so a layout.
  std::optional<Coalescing> coalesce(const Node *load);
  std::optional<Coalescing> coalesce(const Store &store);
  /// That of a map's stores, or of a reduction's loads.
  Coalescing getMainCoalescing();
  /// An operand's mask is the same throughout a vector.
  Coalescing coalesce(const ProductOperand &operand);

  /// Unlike the other answers, these are proofs.
  std::optional<Box> findBox(const ProductOperand &operand);
  std::optional<Box> findBox(const Store &store);

  /// Whether the operand is a whole tensor, so that a copy with aligned rows is
  /// hardly larger. A convolution's windows would be.
  bool canRepack(const ProductOperand &operand);

  /// The sum of all accesses' widths: more is better.
  int64_t getScore();

private:
  struct Access {
    Poly position;
    int64_t elementBytes;
    unsigned axes;
    bool isBroadcast, mayOverlap;
    bool isTap = false;
  };
  static Access describe(const Node *load);
  static Access describe(const Store &store);
  SmallVector<Access> getTileAccesses();
  std::optional<Axis> getStreamedAxis(const Access &access);
  std::optional<Coalescing> coalesce(const Access &access);
  std::optional<Box> findBox(const Access &access, const Bounds &mask,
                             std::array<Axis, 2> axes,
                             const std::array<Poly, 2> &extents);
  /// Each of `uniform` must have one sign throughout a vector.
  int64_t getWidth(const Access &access, Axis axis,
                   ArrayRef<Poly> uniform = {});

  Formula &formula;
  std::map<AtomId, Poly> assumed;
  std::array<int64_t, kNumRootAxes> sharedWidths = {};
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_ACCESSES_H
