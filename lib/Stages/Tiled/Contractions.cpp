// Blocks of contractions: a loop over K that stages their operands in
// workgroup memory. An operand that several share is staged once.

#include "ProductTiler.h"

#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;

/// Neighbouring blocks cover a band of this many rows of tiles, so that the
/// operands that they share stay in L2.
constexpr int64_t kBandHeight = 8;

namespace {
class ContractionTiler : public ProductTiler {
public:
  explicit ContractionTiler(TileEmitter &emitter) : ProductTiler(emitter) {
    for (const ProductOperand &operand : products.getOperands())
      sources.push_back(describe(operand));
  }
  void repack() {
    for (Source &source : sources)
      repack(source);
  }

private:
  SmallVector<unsigned> getAccumulatorAxes() const override {
    return SmallVector<unsigned>(products.list.size(), kResultAxes);
  }
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Accumulators accumulate(Tiles tiles, const Part &part) override;
  Accumulators getNeutralAccumulators() override {
    return Accumulators(products.list.size(), getZeros(kResultAxes));
  }
  Accumulators merge(const Accumulators &earlier,
                     const Accumulators &later) override {
    Accumulators both;
    for (auto [first, second] : llvm::zip_equal(earlier, later))
      both.push_back(add(first, second));
    return both;
  }
  SmallVector<Value> conclude(const Accumulators &accs) override {
    return accs;
  }
  bool startsAtInit() const override { return schedule.getSplit() == 1; }
  bool isPersistent() const override { return isAsync(); }
  void repack(Source &source);
  Accumulators step(const Tiles &tiles, Accumulators accs);

  /// In the order of `products.getOperands`.
  SmallVector<Source, 2> sources;
};
} // namespace

/// Copies an operand into rows that are whole 16-byte vectors, padded with
/// zeros. They run along K where `wgmma` needs that.
void ContractionTiler::repack(Source &source) {
  ProductOperand &operand = source.operand;
  int64_t bytes = getStorageBytes(operand.node->type);
  Coalescing packed{transposes(operand) ? source.coalescing.axis : K,
                    kMaxAccessBytes / bytes};
  Axis along = packed.axis;
  bool turns = along != source.coalescing.axis;
  if ((source.coalescing.width == packed.width && !turns) ||
      !accesses.canRepack(operand))
    return;
  Axis other = along == K ? operand.across : K;
  Poly padded =
      emitter.divideCeil(getExtent(along), packed.width) * packed.width;
  bool isBatched = operand.node->axes & bitOf(Batch);
  Index shape = {isBatched ? getExtent(Batch) : 1, getExtent(other), padded};
  Poly position = linearize({isBatched ? formula.domain->getPosition(Batch) : 0,
                             formula.domain->getPosition(other),
                             formula.domain->getPosition(along)},
                            shape);

  int64_t height = turns ? 64 : 4;
  int64_t length = turns ? 64 : 16 * kWarpSize;
  Index counts = {shape[0], emitter.divideCeil(shape[1], height),
                  emitter.divideCeil(padded, length)};
  auto copy = [&](const Poly &block, SmallVector<Value> dests) {
    Index at = formula.space.delinearize(block, counts);
    emitter.setWindow(Batch, {at[0]});
    emitter.setWindow(other, Window::ofTile(at[1], height, 0, shape[1]));
    emitter.setWindow(along, {at[2] * length, length, 1, getExtent(along)});
    Value values = emitter.anchor(
        emitter.emitFilled(operand.node, operand.getAxes(), along,
                           b.getZeroAttr(operand.node->type)),
        source.coalescing);
    emitter.setWindow(along, Window::ofTile(at[2], length, 1, padded));
    dests[0] = emitter.emitStore(dests[0], position, values, operand.getAxes(),
                                 turns ? packed : source.coalescing);
    return dests;
  };
  asMap({height, length}, [&] {
    Value workspace =
        emitter.createWorkspace(product(shape), operand.node->type);
    operand.node =
        formula.add({.kind = Node::Load,
                     .type = operand.node->type,
                     .loc = operand.node->loc,
                     .value = emitter.emitBlocks(product(counts), workspace,
                                                 source.coalescing, copy)[0],
                     .position = position});
  });
  source.coalescing = packed;
  source.coalescedExtent = padded;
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

ProductTiler::Accumulators ContractionTiler::accumulate(Tiles tiles,
                                                        const Part &part) {
  Accumulators accs;
  for (const Product &product : products.list)
    accs.push_back(startsAtInit() ? getInit(product) : getZeros(kResultAxes));
  Steps steps = takePart({0, countTiles(K)}, part);
  accs = emitter.emitLoop(steps.count, accs,
                          [&](const Poly &number, Accumulators carried) {
                            tiles[K] = steps.first + number;
                            return step(tiles, std::move(carried));
                          });
  for (Value &acc : accs)
    acc = wait(acc);
  return accs;
}

ProductTiler::Accumulators ContractionTiler::step(const Tiles &tiles,
                                                  Accumulators accs) {
  SmallVector<OperandTile> staged = llvm::map_to_vector(
      sources, [&](const Source &source) { return stage(source, tiles); });
  SmallVector<ProductOperand, 4> operands = products.getOperands();
  auto find = [&](const ProductOperand &operand) {
    return staged[llvm::find(operands, operand) - operands.begin()];
  };
  for (auto [product, acc] : llvm::zip_equal(products.list, accs)) {
    auto start = [&](Value onto) {
      return multiply(product, find(product.lhs), find(product.rhs), onto);
    };
    const MmaInstruction *own = getInstruction(product);
    // A short sum leaves the tensor cores after each step.
    if (own && own->hasShortSums)
      acc = add(acc, wait(start(getZeros(kResultAxes))));
    else
      acc = wait(start(acc), /*pending=*/1);
  }
  return accs;
}

void raddle::tileContraction(TileEmitter &emitter) {
  ContractionTiler tiler(emitter);
  if (emitter.schedule.getRepack())
    tiler.repack();
  tiler.run();
}
