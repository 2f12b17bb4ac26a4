// What contractions and attention share: which block takes which tile, how
// factors are staged and multiplied, how a split depth is put together again,
// and the epilogue.

#ifndef RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H
#define RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H

#include "TileEmitter.h"

namespace mlir::raddle {

constexpr unsigned kResultAxes = bitOf(Row) | bitOf(Column);

class ProductTiler {
public:
  explicit ProductTiler(TileEmitter &emitter);
  virtual ~ProductTiler() = default;
  void run();

protected:
  /// The batch, and the number of a tile along each other axis.
  using Tiles = std::array<Poly, kNumAxes>;
  /// What a walk along the depth carries.
  using Sums = SmallVector<Value>;
  /// Some tiles of the depth.
  struct Steps {
    Poly first, count;
  };
  /// Number `index` of the `count` that share a tile of the result.
  struct Part {
    Poly index, count;
  };
  /// A factor, and how it lies in memory.
  struct Source {
    Factor factor;
    Run run;
    /// How far it may be read along its run: further once it is repacked.
    Poly runExtent;
  };
  /// A factor's tile, in registers or else in a workgroup tensor.
  struct Operand {
    Value tile;
    bool isUnsigned = false;
  };

  /// The axes that each of the sums varies along. All have the root's type.
  virtual SmallVector<unsigned> getSumAxes() const = 0;
  virtual Tiles place(const Poly &number, ArrayRef<Poly> counts) = 0;
  virtual Sums accumulate(Tiles tiles, const Part &part) = 0;
  /// The sums of no part, and of two together.
  virtual Sums getNeutralSums() = 0;
  virtual Sums merge(const Sums &earlier, const Sums &later) = 0;
  /// The root's value, less its initial one unless `startsAtInit`.
  virtual Value conclude(const Sums &sums) = 0;
  virtual bool startsAtInit() const { return false; }
  /// Whether a block takes tile after tile.
  virtual bool isPersistent() const { return false; }

  const Poly &getExtent(Axis axis) const {
    return formula.domain->getExtent(axis);
  }
  int64_t getSize(Axis axis) const { return schedule.getTile()[axis - Row]; }
  Poly countTiles(Axis axis) {
    return emitter.divideCeil(getExtent(axis), getSize(axis));
  }
  bool usesWarpgroups() const { return schedule.getRoute() == Route::WGMMA; }
  Steps takePart(const Steps &all, const Part &part);
  Source describe(const Factor &factor);

  Operand stage(const Source &source, const Tiles &tiles);
  Operand stage(Value tile, bool isUnsigned = false);
  /// On `wgmma` this only starts, and `settle` waits for it.
  Value multiply(Operand lhs, Operand rhs, Value sum);
  Value settle(Value sum, int64_t pending = 0);
  Value add(Value lhs, Value rhs);
  Value getZeros(unsigned axes);

  /// For a launch that only moves or adds, before or after the products.
  void asMap(ArrayRef<int64_t> tile, function_ref<void()> body);

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  const ScheduleAttr schedule;
  Accesses accesses;
  Products products;

private:
  using TileFn = function_ref<SmallVector<Value>(const Tiles &, const Part &,
                                                 SmallVector<Value>)>;
  SmallVector<Value> forEachTile(const Poly &parts, ValueRange dests,
                                 TileFn body);
  Index countAllTiles();
  Window getWindow(Axis axis, const Poly &tile, unsigned dim,
                   const Poly &extent);
  struct BoxOperands {
    SmallVector<Value> origin;
    Value offset;
    SmallVector<Value> sizes, strides;
  };
  BoxOperands locate(const Box &box, const Tiles &tiles);
  Value readSlice(Operand operand, unsigned depthDim, int64_t start,
                  int64_t depth);
  void defineRoot(const Sums &sums);
  SmallVector<Value> store(const Tiles &tiles, SmallVector<Value> dests);
  void runSplit();
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H
