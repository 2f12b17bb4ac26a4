// Blocks of contractions: a loop over the depth that stages both factors in
// workgroup memory.

#include "ProductTiler.h"

#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// Neighbouring blocks cover a band of this many rows of tiles, so that the
/// factors that they share stay in L2.
constexpr int64_t kBandHeight = 8;

namespace {
class ContractionTiler : public ProductTiler {
public:
  explicit ContractionTiler(TileEmitter &emitter) : ProductTiler(emitter) {
    for (const Factor &factor : products.factors)
      sources.push_back(describe(factor));
  }
  void repack(unsigned side);

private:
  SmallVector<unsigned> getSumAxes() const override { return {kResultAxes}; }
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Sums accumulate(Tiles tiles, const Part &part) override;
  Sums getNeutralSums() override { return {getZeros(kResultAxes)}; }
  Sums merge(const Sums &earlier, const Sums &later) override {
    return {add(earlier[0], later[0])};
  }
  Value conclude(const Sums &sums) override { return sums[0]; }
  bool startsAtInit() const override { return schedule.getSplit() == 1; }
  bool isPersistent() const override { return usesWarpgroups(); }

  SmallVector<Source, 2> sources;
};
} // namespace

/// Copies a factor into rows that are whole 16-byte runs, padded with zeros.
/// They run along the depth where `wgmma` needs that.
void ContractionTiler::repack(unsigned side) {
  Source &source = sources[side];
  Factor &factor = source.factor;
  int64_t bytes = getStorageBytes(factor.node->type);
  Run packed{usesWarpgroups() && bytes != 2 ? Depth : source.run.axis,
             kMaxAccessBytes / bytes};
  Axis along = packed.axis;
  bool transposes = along != source.run.axis;
  if ((source.run.width == packed.width && !transposes) ||
      !accesses.canRepack(factor))
    return;
  Axis other = along == Depth ? factor.across : Depth;
  Poly padded =
      emitter.divideCeil(getExtent(along), packed.width) * packed.width;
  bool isBatched = factor.node->axes & bitOf(Batch);
  Index shape = {isBatched ? getExtent(Batch) : 1, getExtent(other), padded};
  Poly position = linearize({isBatched ? formula.domain->getPosition(Batch) : 0,
                             formula.domain->getPosition(other),
                             formula.domain->getPosition(along)},
                            shape);

  int64_t height = transposes ? 64 : 4;
  int64_t length = transposes ? 64 : 16 * kWarpSize;
  Index counts = {shape[0], emitter.divideCeil(shape[1], height),
                  emitter.divideCeil(padded, length)};
  auto copy = [&](const Poly &block, SmallVector<Value> dests) {
    Index at = formula.space.delinearize(block, counts);
    emitter.setWindow(Batch, {at[0]});
    emitter.setWindow(other, Window::ofTile(at[1], height, 0, shape[1]));
    emitter.setWindow(along, {at[2] * length, length, 1, getExtent(along)});
    Value values =
        emitter.anchor(emitter.emitFilled(factor.node, factor.getAxes(), along,
                                          b.getZeroAttr(factor.node->type)),
                       source.run);
    emitter.setWindow(along, Window::ofTile(at[2], length, 1, padded));
    dests[0] = emitter.emitStore(dests[0], position, values, factor.getAxes(),
                                 transposes ? packed : source.run);
    return dests;
  };
  asMap({height, length}, [&] {
    Value workspace =
        emitter.createWorkspace(product(shape), factor.node->type);
    factor.node =
        formula.add({.kind = Node::Load,
                     .type = factor.node->type,
                     .loc = factor.node->loc,
                     .value = emitter.emitBlocks(product(counts), workspace,
                                                 source.run, copy)[0],
                     .position = position});
  });
  source.run = packed;
  source.runExtent = padded;
}

ProductTiler::Tiles ContractionTiler::place(const Poly &number,
                                            ArrayRef<Poly> counts) {
  IndexSpace &space = formula.space;
  auto isFew = [](const Poly &count, int64_t few) {
    return count.asConstant().value_or(few + 1) <= few;
  };
  if (isFew(counts[Row], 1) || isFew(counts[Column], 2 * kBandHeight)) {
    Index at = space.delinearize(number, counts);
    return {at[Batch], at[Row], at[Column]};
  }
  Index at =
      space.delinearize(number, {counts[Batch], counts[Row] * counts[Column]});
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

ProductTiler::Sums ContractionTiler::accumulate(Tiles tiles, const Part &part) {
  Value start =
      startsAtInit()
          ? emitter.broadcast(emitter.emit(products.contraction->operands[2]),
                              kResultAxes)
          : getZeros(kResultAxes);
  // `wgmma` adds f8 products with fewer bits than f32 has, so each step's sum
  // leaves the tensor cores.
  Type type = products.factors[0].node->type;
  bool isLossy =
      usesWarpgroups() && isa<FloatType>(type) && getStorageBytes(type) == 1;
  Steps steps = takePart({0, countTiles(Depth)}, part);
  Sums sums = emitter.emitLoop(
      steps.count, start, [&](const Poly &step, const Sums &sum) -> Sums {
        tiles[Depth] = steps.first + step;
        Operand lhs = stage(sources[0], tiles);
        Operand rhs = stage(sources[1], tiles);
        if (isLossy)
          return {
              add(sum[0], settle(multiply(lhs, rhs, getZeros(kResultAxes))))};
        return {settle(multiply(lhs, rhs, sum[0]), /*pending=*/1)};
      });
  return {settle(sums[0])};
}

void raddle::tileContraction(TileEmitter &emitter) {
  ContractionTiler tiler(emitter);
  if (emitter.schedule.getRepack())
    for (unsigned side : {0, 1})
      tiler.repack(side);
  tiler.run();
}
