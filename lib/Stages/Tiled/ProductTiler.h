// What all kernels of products share: which block takes which tile, how
// operands are staged and multiplied, how a split-K is put together again,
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
  using Tiles = Index;
  /// What a walk along K carries.
  using Accumulators = SmallVector<Value>;
  /// Some tiles of K.
  struct Steps {
    Poly first, count;
  };
  /// Number `index` of the `count` that share a tile of the result.
  struct Part {
    Poly index, count;
  };
  /// An operand, and how it lies in memory.
  struct Source {
    ProductOperand operand;
    Coalescing coalescing;
    /// How far it may be read along its vectors: further once it is repacked.
    Poly coalescedExtent;
  };
  /// An operand's tile, in registers or else in a workgroup tensor.
  struct OperandTile {
    Value tile;
    bool isUnsigned = false;
  };

  /// The axes that each of the sums varies along. All have the root's type.
  virtual SmallVector<unsigned> getAccumulatorAxes() const = 0;
  /// The batch, and the tiles along the rows and the columns.
  virtual Tiles place(const Poly &number, ArrayRef<Poly> counts) = 0;
  virtual Accumulators accumulate(Tiles tiles, const Part &part) = 0;
  /// The sums of no part, and of two together.
  virtual Accumulators getNeutralAccumulators() = 0;
  virtual Accumulators merge(const Accumulators &earlier,
                             const Accumulators &later) = 0;
  /// The results' values, less their initial ones unless `startsAtInit`.
  virtual SmallVector<Value> conclude(const Accumulators &accs) = 0;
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
  /// Null on FMAs.
  const MmaInstruction *getInstruction(const Product &product) const;
  bool isAsync() const { return instruction && instruction->isAsync; }
  Steps takePart(const Steps &all, const Part &part);
  Source describe(const ProductOperand &operand);
  /// Whether its K need not be contiguous in shared memory.
  bool transposes(const ProductOperand &operand) const;

  OperandTile stage(const Source &source, const Tiles &tiles);
  OperandTile stage(const ProductOperand &operand, Value tile, unsigned inner);
  int64_t countBuffers(const ProductOperand &operand) const;
  /// On `wgmma` this only starts, and `wait` waits for it.
  Value multiply(const Product &product, OperandTile lhs, OperandTile rhs,
                 Value acc);
  Value wait(Value acc, int64_t pending = 0);
  Value add(Value lhs, Value rhs);
  Value getInit(const Product &product);
  Value getZeros(unsigned axes);

  /// For a launch that only moves or adds, before or after the products.
  void asMap(ArrayRef<int64_t> tile, function_ref<void()> body);

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  const ScheduleAttr schedule;
  Accesses accesses;
  Products products;
  /// The root's. The others' differ from it only in their types.
  const MmaInstruction *instruction;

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
  Value readSlice(Value tile, unsigned kDim, int64_t start, int64_t length);
  Value widen(Value slice, Type type, bool isUnsigned);
  void defineResults(const Accumulators &accs);
  SmallVector<Value> store(const Tiles &tiles, SmallVector<Value> dests);
  void runSplitK();
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H
