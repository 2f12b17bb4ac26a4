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
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Accumulators accumulate(Tiles tiles, const Part &part) override;
  bool startsAtInit() const override {
    return choice.split * choice.parts == 1;
  }
  void repack(Source &source);
  Accumulators walk(Tiles tiles, const Steps &steps, const Accumulators &start);
  Accumulators step(const Tiles &tiles, Accumulators accs, bool isAlone);
  Value addGroup(Tiles tiles, const Poly &group, Value total);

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
  hoistFromOperands();
  if (int64_t length = formula.domain->getGroupLength()) {
    Steps groups =
        takePart({0, formula.space.floorDiv(getExtent(K), length)}, part);
    return emitter.emitLoop(groups.count, getNeutralAccumulators(),
                            [&](const Poly &number, const Accumulators &total) {
                              return Accumulators{addGroup(
                                  tiles, groups.first + number, total.front())};
                            });
  }
  Accumulators accs;
  for (const Product &product : products.list)
    accs.push_back(startsAtInit() ? getInit(product) : getZeros(kResultAxes));
  return walk(tiles, takePart({0, countTiles(K)}, part), accs);
}

/// A group's scales are loaded first, and arrive while it is multiplied.
Value ContractionTiler::addGroup(Tiles tiles, const Poly &group, Value total) {
  int64_t length = formula.domain->getGroupLength();
  const Product &product = products.list.front();
  const Node *term = products.groupSum->operands[0];
  emitter.setWindow(K, {group * length});
  SmallVector<const Node *> scales;
  DenseSet<const Node *> seen = {product.node};
  formula.walk(term, seen, [&](const Node *node) {
    bool spansTile = (node->axes & kResultAxes) == kResultAxes;
    if (node->kind == Node::Load && !spansTile &&
        formula.collect(Node::Contract, node).empty())
      scales.push_back(node);
  });
  TileEmitter::Emitted loaded = emitter.emitApart(scales);

  int64_t count = length / getSize(K);
  Accumulators start = {getInit(product)};
  tiles[K] = group * count;
  Value sums = count == 1 ? step(tiles, start, /*isAlone=*/true).front()
                          : walk(tiles, {tiles[K], count}, start).front();
  emitter.define(product.node, wait(sums));
  for (auto [load, value] : loaded)
    emitter.define(load, value);
  return add(total, emitter.broadcast(emitter.emit(term), kResultAxes));
}

ProductTiler::Accumulators ContractionTiler::walk(Tiles tiles,
                                                  const Steps &steps,
                                                  const Accumulators &start) {
  return emitter.emitLoop(
      steps.count, start, [&](const Poly &number, Accumulators carried) {
        tiles[K] = steps.first + number;
        return step(tiles, std::move(carried), /*isAlone=*/false);
      });
}

/// A step that `isAlone` leaves all waiting to its caller.
ProductTiler::Accumulators
ContractionTiler::step(const Tiles &tiles, Accumulators accs, bool isAlone) {
  SmallVector<OperandTile> fetched = llvm::map_to_vector(
      sources, [&](const Source &source) { return fetch(source, tiles); });
  SmallVector<ProductOperand, 4> operands = products.getOperands();
  auto find = [&](const ProductOperand &operand) -> const OperandTile & {
    return fetched[llvm::find(operands, operand) - operands.begin()];
  };
  // A short sum leaves the tensor cores after each step.
  bool isShort = instruction && instruction->hasShortSums && !isAlone;
  Accumulators started;
  for (auto [product, acc] : llvm::zip_equal(products.list, accs))
    started.push_back(
        multiply(product, find(product.lhs), find(product.rhs),
                 isShort ? getZeros(kResultAxes, product.node->type) : acc));
  if (isAsync() && !isAlone) {
    // The next step would write the registers that this one's products read.
    bool drains = isShort || llvm::any_of(fetched, [](const OperandTile &one) {
                    return !one.tile;
                  });
    started = WaitOp::create(b, ValueRange(started).getTypes(), started,
                             drains ? 0 : started.size())
                  .getResults();
  }
  return isShort ? merge(accs, started) : started;
}

void raddle::tileContraction(TileEmitter &emitter) {
  ContractionTiler tiler(emitter);
  if (emitter.schedule.getRepack())
    tiler.repack();
  tiler.run();
}
