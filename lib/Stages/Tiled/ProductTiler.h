// What all kernels of products share: which block takes which tile, how
// operands are staged and multiplied, how a split-K is put together again,
// and the epilogue.

#ifndef RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H
#define RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H

#include "TileEmitter.h"
#include "raddle/Core/Schedule/Choice.h"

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
    /// In place of `tile`: those of the loads that it is widened from, and
    /// where along K they start.
    SmallVector<std::pair<PackedLoad, Value>, 0> packed = {};
    Poly start = {};
    /// Whether `tile` was staged for a product that has it the other way round.
    bool isTransposed = false;
  };

  /// The axes that each of the sums varies along. All have one type. Unless a
  /// kernel says otherwise, there is one for each result, and parts add up.
  virtual SmallVector<unsigned> getAccumulatorAxes() const;
  /// Which of the `jobs` a persistent block takes in a turn.
  virtual Poly orderJob(const Poly &turn, const Poly &block, const Poly &blocks,
                        const Poly & /*jobs*/) {
    return block + turn * blocks;
  }
  /// The batch, and the tiles along the rows and the columns.
  virtual Tiles place(const Poly &number, ArrayRef<Poly> counts) = 0;
  /// Its last products may still be running.
  virtual Accumulators accumulate(Tiles tiles, const Part &part) = 0;
  /// The sums of no part, and of two together.
  virtual Accumulators getNeutralAccumulators();
  virtual Accumulators merge(const Accumulators &earlier,
                             const Accumulators &later);
  /// The results' values, less their initial ones unless `startsAtInit`.
  virtual SmallVector<Value> conclude(const Accumulators &accs) { return accs; }
  virtual bool startsAtInit() const { return false; }
  /// Whether a block takes tile after tile.
  bool isPersistent() const {
    return isAsync() && choice.persistent && choice.parts == 1;
  }
  virtual Window getWindow(Axis axis, const Poly &tile, int64_t size,
                           unsigned dim, const Poly &extent);

  const Poly &getExtent(Axis axis) const {
    return formula.domain->getExtent(axis);
  }
  int64_t getSize(Axis axis) const { return choice.getSize(axis); }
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

  /// Loads what the operands need throughout K: an expert's number, or the
  /// scales of whole columns.
  void hoistFromOperands();
  /// Stages an operand, or else the loads that it is widened from.
  OperandTile fetch(const Source &source, const Tiles &tiles);
  OperandTile stage(const Source &source, const Tiles &tiles);
  OperandTile stage(const ProductOperand &operand, Value tile, unsigned inner);
  int64_t countBuffers(const ProductOperand &operand) const;
  /// On `wgmma` this only starts, and `wait` waits for it.
  Value multiply(const Product &product, const OperandTile &lhs,
                 const OperandTile &rhs, Value acc);
  Value wait(Value acc, int64_t pending = 0);
  Value add(Value lhs, Value rhs);
  Value getInit(const Product &product);
  /// Of the accumulators' type, unless another is given.
  Value getZeros(unsigned axes, Type type = {});

  /// For a launch that only moves or adds, before or after the products.
  void asMap(ArrayRef<int64_t> tile, function_ref<void()> body);

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  const ScheduleAttr schedule;
  const Choice choice;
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
  unsigned getResultDim(Axis axis) const {
    return axis != products.getLeftAxis();
  }
  Accumulators waitForAll(Accumulators accs);
  void runSplitK();

  // ProductOperands.cpp
  struct BoxOperands {
    SmallVector<Value> origin;
    Value offset;
    SmallVector<Value> sizes, strides, taps;
  };
  /// At the emitter's windows.
  BoxOperands locate(const Box &box);
  Value read(const Source &source, const Tiles &tiles, bool mayBeBox);
  Value readSlice(Value tile, unsigned dim, int64_t start, int64_t length);
  /// The part of an operand's K, in registers.
  Value getSlice(const ProductOperand &operand, const OperandTile &tile,
                 int64_t start, int64_t length);
  Value widen(Value slice, Type type, bool isUnsigned);

  // Epilogue.cpp
  /// How a result leaves: as a box, or else in a layout of its own.
  struct Exit {
    std::optional<Box> box;
    std::optional<Coalescing> coalescing;
  };
  SmallVector<Exit, 1> planExits();
  void prefetchInputs();
  /// `values` are what `conclude` gave, or slices of that.
  void defineResults(ArrayRef<Value> values);
  /// The results that have one element for each row.
  void storeRows(MutableArrayRef<Value> dests);
  /// At the emitter's windows.
  void storeSlice(ArrayRef<Value> results, ArrayRef<Exit> exits,
                  MutableArrayRef<Value> dests);
  /// Slice `number` of those of `width` columns.
  SmallVector<Value> selectSlice(ArrayRef<Value> tiles, Value number,
                                 int64_t width);
  SmallVector<Value> store(const Accumulators &accs, SmallVector<Value> dests);
  SmallVector<Value> storeShare(const Accumulators &accs, const Part &part,
                                SmallVector<Value> dests);
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_PRODUCTTILER_H
