// Blocks of contractions: a loop over the depth that stages both factors in
// workgroup memory, then the epilogue on the accumulator.

#include "TileEmitter.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Target/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// Neighbouring blocks cover a band of this many rows of tiles, so that the
/// factors that they share stay in L2.
constexpr int64_t kBandHeight = 8;

namespace {
struct Factor {
  /// As stored, before it is widened.
  const Node *node;
  bool isUnsigned;
  Axis across;
  Run run;
  /// How far it may be read along its run: further once it is repacked.
  Poly runExtent;

  unsigned getAxes() const { return bitOf(across) | bitOf(Depth); }
  unsigned getDim(Axis axis) const {
    return (axis == Depth) == (across == Row) ? 1 : 0;
  }
};

class ContractionTiler {
public:
  explicit ContractionTiler(TileEmitter &emitter);
  void run();

private:
  const Poly &getExtent(Axis axis) const {
    return formula.domain->getExtent(axis);
  }
  int64_t getSize(Axis axis) const {
    return emitter.schedule.getTile()[axis - Row];
  }
  void repack(Factor &factor);
  std::array<Poly, kNumAxes> placeBlock(const Poly &block,
                                        ArrayRef<Poly> counts);
  Value stage(const Factor &factor, const std::array<Poly, kNumAxes> &tiles);
  Value readSlice(const Factor &factor, Value staged, int64_t start,
                  int64_t depth);
  Value multiply(ArrayRef<Value> staged, Value accumulator);

  TileEmitter &emitter;
  Formula &formula;
  ImplicitLocOpBuilder &b;
  Accesses accesses;
  const Node *contraction;
  SmallVector<Factor, 2> factors;
};
} // namespace

ContractionTiler::ContractionTiler(TileEmitter &emitter)
    : emitter(emitter), formula(emitter.formula), b(emitter.b),
      accesses(formula), contraction(formula.collect(Node::Contract).front()) {
  for (unsigned number : {0, 1}) {
    const Node *factor = contraction->operands[number];
    Run run = accesses.getFactorRun(contraction, number);
    factors.push_back({stripWidening(factor), factor->applies<arith::ExtUIOp>(),
                       number == 0 ? Row : Column, run, getExtent(run.axis)});
  }
}

/// Copies a factor into rows that are whole 16-byte runs, padded with zeros.
void ContractionTiler::repack(Factor &factor) {
  int64_t width = kMaxAccessBytes / getStorageBytes(factor.node->type);
  if (factor.run.width == width)
    return;
  Axis along = factor.run.axis;
  Axis other = along == Depth ? factor.across : Depth;
  Poly padded = emitter.divideCeil(getExtent(along), width) * width;
  bool isBatched = factor.node->axes & bitOf(Batch);
  Index shape = {isBatched ? getExtent(Batch) : 1, getExtent(other), padded};
  Poly position = linearize({isBatched ? formula.domain->getPosition(Batch) : 0,
                             formula.domain->getPosition(other),
                             formula.domain->getPosition(along)},
                            shape);

  int64_t height = emitter.schedule.getWarps();
  int64_t length = 16 * kWarpSize;
  Index counts = {shape[0], emitter.divideCeil(shape[1], height),
                  emitter.divideCeil(padded, length)};
  Value packed = emitter.emitBlocks(
      product(counts),
      emitter.createWorkspace(product(shape), factor.node->type), factor.run,
      [&](const Poly &block, SmallVector<Value> dests) {
        Index at = formula.space.delinearize(block, counts);
        emitter.setWindow(Batch, {at[0]});
        emitter.setWindow(other, Window::ofTile(at[1], height, 0, shape[1]));
        emitter.setWindow(along, {at[2] * length, length, 1, getExtent(along)});
        Value values = emitter.emitFilled(factor.node, factor.getAxes(), along,
                                          b.getZeroAttr(factor.node->type));
        emitter.setWindow(along, Window::ofTile(at[2], length, 1, padded));
        dests[0] =
            emitter.emitStore(dests[0], position, values, factor.getAxes(), {});
        return dests;
      })[0];
  factor.node = formula.add({.kind = Node::Load,
                             .type = factor.node->type,
                             .loc = factor.node->loc,
                             .value = packed,
                             .position = position});
  factor.run.width = width;
  factor.runExtent = padded;
}

/// The block's batch, and the number of its tile along the rows and columns.
std::array<Poly, kNumAxes> ContractionTiler::placeBlock(const Poly &block,
                                                        ArrayRef<Poly> counts) {
  IndexSpace &space = formula.space;
  auto isFew = [](const Poly &count, int64_t few) {
    return count.asConstant().value_or(few + 1) <= few;
  };
  if (isFew(counts[Row], 1) || isFew(counts[Column], 2 * kBandHeight)) {
    Index at = space.delinearize(block, counts);
    return {at[Batch], at[Row], at[Column]};
  }
  Index at =
      space.delinearize(block, {counts[Batch], counts[Row] * counts[Column]});
  Poly band = space.floorDiv(at[1], kBandHeight * counts[Column]);
  Poly inBand = at[1] - band * kBandHeight * counts[Column];
  if (counts[Row].isMultipleOf(kBandHeight))
    return {at[0], band * kBandHeight + space.mod(inBand, kBandHeight),
            space.floorDiv(inBand, kBandHeight)};
  // The last band is lower.
  Value left = emitter.emit(counts[Row] - band * kBandHeight);
  Value height =
      arith::MinUIOp::create(b, left, emitter.emit(Poly(kBandHeight)));
  Poly row =
      emitter.addLeaf(arith::RemUIOp::create(b, emitter.emit(inBand), height));
  return {at[0], band * kBandHeight + row,
          space.floorDiv(inBand, emitter.addLeaf(height))};
}

Value ContractionTiler::stage(const Factor &factor,
                              const std::array<Poly, kNumAxes> &tiles) {
  return emitter.scoped([&] {
    for (Axis axis : {factor.across, Depth})
      emitter.setWindow(
          axis, Window::ofTile(tiles[axis], getSize(axis), factor.getDim(axis),
                               axis == factor.run.axis ? factor.runExtent
                                                       : getExtent(axis)));
    // Both factors must be zero past the depth: a NaN times zero is not.
    Value tile = emitter.emitFilled(factor.node, factor.getAxes(), Depth,
                                    b.getZeroAttr(factor.node->type));
    auto type = RankedTensorType::get(
        cast<VectorType>(tile.getType()).getShape(), factor.node->type,
        gpu::AddressSpaceAttr::get(b.getContext(),
                                   gpu::AddressSpace::Workgroup));
    Value buffer = bufferization::AllocTensorOp::create(b, type, ValueRange());
    Value zero = emitter.emit(Poly(0));
    return vector::TransferWriteOp::create(b, emitter.anchor(tile, factor.run),
                                           buffer, ValueRange{zero, zero},
                                           ArrayRef{true, true})
        .getResult();
  });
}

Value ContractionTiler::readSlice(const Factor &factor, Value staged,
                                  int64_t start, int64_t depth) {
  SmallVector<int64_t> shape(cast<TensorType>(staged.getType()).getShape());
  SmallVector<Value> origin(2, emitter.emit(Poly(0)));
  shape[factor.getDim(Depth)] = depth;
  origin[factor.getDim(Depth)] = emitter.emit(Poly(start));
  Value slice = vector::TransferReadOp::create(
      b, VectorType::get(shape, factor.node->type), staged, origin,
      std::nullopt, ArrayRef{true, true});
  auto wide = VectorType::get(shape, contraction->type);
  if (slice.getType() == wide)
    return slice;
  if (isa<FloatType>(contraction->type))
    return arith::ExtFOp::create(b, wide, slice);
  if (factor.isUnsigned)
    return arith::ExtUIOp::create(b, wide, slice);
  return arith::ExtSIOp::create(b, wide, slice);
}

/// In slices of the depth, so that few operand registers are live at a time.
Value ContractionTiler::multiply(ArrayRef<Value> staged, Value accumulator) {
  int64_t depth =
      emitter.schedule.getRoute() == Route::MMA
          ? 2 * kMaxAccessBytes / getStorageBytes(factors[0].node->type)
          : kMaxAccessBytes / getStorageBytes(contraction->type);
  AffineExpr m, n, k;
  bindDims(b.getContext(), m, n, k);
  using vector::IteratorType;
  for (int64_t start = 0; start < getSize(Depth); start += depth) {
    Value lhs = readSlice(factors[0], staged[0], start, depth);
    Value rhs = readSlice(factors[1], staged[1], start, depth);
    accumulator = vector::ContractionOp::create(
        b, lhs, rhs, accumulator,
        ArrayRef<ArrayRef<AffineExpr>>{{m, k}, {k, n}, {m, n}},
        ArrayRef{IteratorType::parallel, IteratorType::parallel,
                 IteratorType::reduction});
  }
  return accumulator;
}

void ContractionTiler::run() {
  if (emitter.schedule.getRepack())
    for (Factor &factor : factors)
      repack(factor);

  // An accumulator's own layout touches whole sectors, unless the elements are
  // narrow. Only those go through shared memory.
  auto isNarrow = [&](Type type) { return getStorageBytes(type) < 4; };
  constexpr unsigned kTileAxes = bitOf(Row) | bitOf(Column);
  Index counts = {getExtent(Batch),
                  emitter.divideCeil(getExtent(Row), getSize(Row)),
                  emitter.divideCeil(getExtent(Column), getSize(Column))};
  emitter.finish(emitter.emitBlocks(
      product(counts), emitter.getDestinations(), {Column, 1},
      [&](const Poly &block, SmallVector<Value> dests) {
        std::array<Poly, kNumAxes> tiles = placeBlock(block, counts);
        emitter.setWindow(Batch, {tiles[Batch]});
        for (Axis axis : {Row, Column})
          emitter.setWindow(axis, Window::ofTile(tiles[axis], getSize(axis),
                                                 axis - Row, getExtent(axis)));

        Value start = emitter.broadcast(emitter.emit(contraction->operands[2]),
                                        kTileAxes);
        Poly steps = emitter.divideCeil(getExtent(Depth), getSize(Depth));
        emitter.define(
            contraction,
            emitter.emitLoop(steps, start,
                             [&](const Poly &step, SmallVector<Value> sums) {
                               tiles[Depth] = step;
                               sums[0] = multiply({stage(factors[0], tiles),
                                                   stage(factors[1], tiles)},
                                                  sums[0]);
                               return sums;
                             })[0]);

        emitter.getLoadRun = [&](const Node *load) {
          return isNarrow(load->type) ? accesses.getRun(load) : std::nullopt;
        };
        for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
          dest = emitter.emitStore(
              dest, store.position, emitter.emit(store.value), kTileAxes,
              isNarrow(store.value->type) ? accesses.getRun(store)
                                          : std::nullopt);
        return dests;
      }));
}

void raddle::tileContraction(TileEmitter &emitter) {
  ContractionTiler(emitter).run();
}
