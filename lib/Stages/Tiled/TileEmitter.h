// Evaluates a Formula for a whole tile of points, as vector ops of rank 2.
//
// A value has size 1 along each axis that it does not vary with, so a bias is
// loaded once for all rows. What varies with no axis stays a scalar.

#ifndef RADDLE_LIB_STAGES_TILED_TILEEMITTER_H
#define RADDLE_LIB_STAGES_TILED_TILEEMITTER_H

#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Formula/Accesses.h"
#include "raddle/Core/Index/PolyEmitter.h"

namespace mlir::raddle {

/// The part of an axis that the current tile covers.
struct Window {
  Poly origin;
  int64_t size = 1;
  /// The tile's dimension that runs along the axis.
  unsigned dim = 0;
  /// Points from here on are dead. Unset where no tile reaches that far.
  std::optional<Poly> limit = {};
  /// From one of its points to the next.
  int64_t step = 1;

  /// Tile number `tile` of those that cover `extent`.
  static Window ofTile(const Poly &tile, int64_t size, unsigned dim,
                       const Poly &extent) {
    return {tile * size, size, dim,
            extent.isMultipleOf(size) ? std::nullopt : std::optional(extent)};
  }
};

class TileEmitter {
public:
  /// Builds at the end of the kernel, in place of the ops that are there.
  TileEmitter(func::FuncOp kernel, Formula &formula);

  using BlockFn = function_ref<SmallVector<Value>(const Poly &block,
                                                  SmallVector<Value> dests)>;
  /// Runs `body` in each of `count` blocks. Tiles follow `coalescing` unless
  /// marked.
  SmallVector<Value> emitBlocks(const Poly &count, ValueRange dests,
                                Coalescing coalescing, BlockFn body);
  using LoopFn = function_ref<SmallVector<Value>(const Poly &step,
                                                 SmallVector<Value> carried)>;
  SmallVector<Value> emitLoop(const Poly &count, ValueRange inits, LoopFn body);

  /// What is emitted in `body` is forgotten afterwards, and so are its windows.
  Value scoped(function_ref<Value()> body);
  void setWindow(Axis axis, const Window &window) { windows[axis] = window; }
  const Window &getWindow(Axis axis) const { return windows[axis]; }

  Value emit(const Node *node);
  Value emit(const Poly &position) { return positions.emit(position); }
  /// Gives the value of a reduction or contraction, or of what was fetched.
  void define(const Node *node, Value value);
  /// For `define` in another scope. Nothing else of them is remembered.
  using Emitted = SmallVector<std::pair<const Node *, Value>>;
  Emitted emitApart(ArrayRef<const Node *> nodes);
  /// Asks for the lines that a load will read.
  void prefetch(const Node *load);
  /// Emits the parts of `node` that do not vary with `axis`, ahead of a loop,
  /// except for those that wait for a reduction.
  void hoist(const Node *node, Axis axis);
  /// The tile over `axes`, with `fill` at the points that are dead along
  /// `axis`.
  Value emitFilled(const Node *node, unsigned axes, Axis axis, TypedAttr fill);
  /// `mask`, and the Domain's bounds along `axes`.
  Value emitMask(const Mask &mask, unsigned axes);
  /// Gives the written tensor.
  Value emitStore(Value dest, const Poly &position, Value value, unsigned axes,
                  std::optional<Coalescing> coalescing, const Mask &mask = {});

  /// The results' destinations in one dimension, and the end of the kernel.
  SmallVector<Value> getDestinations();
  void finish(ValueRange written);
  /// Has later loads of a destination that is updated read these versions.
  void readFrom(ValueRange dests);
  Value createWorkspace(const Poly &size, Type elementType);
  Value flatten(Value tensor);
  /// Into how many parts the schedule splits each of `blocks` reductions.
  Poly countParts(const Poly &blocks, const Poly &most);

  Value emitOnHost(const Poly &size) { return hostSizes.emit(size); }
  /// Lets positions speak of a non-negative index that the IR holds.
  Poly addLeaf(Value index);
  Poly divideCeil(const Poly &size, const Poly &by) {
    return formula.space.floorDiv(size + by - 1, by);
  }

  /// An elementwise op on tiles and scalars that need broadcasting.
  template <typename OpTy, typename... Values>
  Value apply(Values... values) {
    Value operands[] = {values...};
    broadcastTogether(b, operands);
    return OpTy::create(b, ValueRange(operands));
  }
  VectorType getTileType(unsigned axes, Type elementType) const;
  Value broadcast(Value value, unsigned axes);
  Value splat(TypedAttr value, unsigned axes);
  /// Gives one column.
  Value foldRows(Value tile, vector::CombiningKind kind);
  Value anchor(Value tile, std::optional<Coalescing> coalescing);

  Formula &formula;
  const Chip &chip;
  ScheduleAttr schedule;
  /// Says how a load should be laid out, where that matters.
  std::function<std::optional<Coalescing>(const Node *)> coalesceLoad;
  /// Builds inside the current block, and on the host in front of it.
  ImplicitLocOpBuilder b, host;

private:
  Value emitLeaf(AtomId leaf);
  Value emitCoordinate(Axis axis);
  Value getSource(const Node *load);
  Value emitLoad(const Node *load, Value fill);
  /// Null unless the node is a sum with a product that may fuse.
  Value emitFused(const Node *node);
  Value emitNew(const Node *node);

  func::FuncOp kernel;
  SmallVector<Operation *> replaced;
  PolyEmitter positions, hostSizes;
  SmallVector<Window> windows;
  std::map<AtomId, Value> scalarLeaves;
  DenseMap<Value, Value> flattened;
  /// What the current blocks have of the destinations that they update.
  DenseMap<Value, Value> inPlace;
  /// What the reductions fold.
  DenseSet<const Node *> terms;
  ScopedCache<const Node *> values;
  ScopedCache<Axis> coordinates;
};

void tileMap(TileEmitter &emitter);
void tileReduction(TileEmitter &emitter);
void tileContraction(TileEmitter &emitter);
void tileAttention(TileEmitter &emitter);
void tileAttentionGradients(TileEmitter &emitter);
void tilePlain(func::FuncOp kernel);

using ForallFn =
    function_ref<SmallVector<Value>(Value block, SmallVector<Value> dests)>;
/// Creates a forall over blocks that write scattered elements of `dests`.
/// `body` builds with `b`, which afterwards stands behind the forall.
Operation *createBlockForall(ImplicitLocOpBuilder &b, Value count,
                             ValueRange dests, ScheduleAttr schedule,
                             ForallFn body);

/// Casts a tile to or from `index`, unless it has that type already.
Value castElements(ImplicitLocOpBuilder &b, Value tile, Type elementType);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_TILEEMITTER_H
