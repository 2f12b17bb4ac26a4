#include "AttentionTiler.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kScoreAxes = bitOf(Row) | bitOf(K);

AttentionTiler::AttentionTiler(TileEmitter &emitter)
    : ProductTiler(emitter), attention(*products.attention) {
  Choice possible = choice;
  possible.overlap &=
      !isAsync() ||
      Resources::estimate(choice, formula, emitter.chip).canOverlap;
  emitter.schedule = possible.toAttr(b.getContext(), schedule.getIndexBits());
}

Value AttentionTiler::getReal(double value, Type type) {
  return arith::ConstantOp::create(
      b, b.getFloatAttr(type ? type : b.getF32Type(), value));
}

Value AttentionTiler::getPower(Value exponent) {
  return math::Exp2Op::create(b, exponent, arith::FastMathFlags::afn);
}

Value AttentionTiler::convert(Value value, Type type) {
  Type from = getElementTypeOrSelf(value);
  if (from == type)
    return value;
  Type to = type;
  if (auto tile = dyn_cast<VectorType>(value.getType()))
    to = tile.clone(type);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, to, value);
  return arith::TruncFOp::create(b, to, value);
}

//===----------------------------------------------------------------------===//
// The order of tiles
//
// Under a causal mask, the tiles that take longest come first. Persistent
// blocks cannot even out what is left, so each takes two neighbours of the
// order
//
//     last, first, last but one, second, ...
//
// which together take as long as any other two. A head's tiles stay close in
// time, so its keys stay in L2.
//===----------------------------------------------------------------------===//

/// Of the last two turns, only as many blocks take pairs as have both.
Poly AttentionTiler::orderJob(const Poly &turn, const Poly &block,
                              const Poly &blocks, const Poly &jobs) {
  if (!attention.laterRowsSeeMore)
    return ProductTiler::orderJob(turn, block, blocks, jobs);
  Poly second = formula.space.mod(turn, 2);
  Poly before = (turn - second) * blocks;
  Value pairs = arith::MaxSIOp::create(b, emitter.emit(jobs - before - blocks),
                                       emitter.emit(Poly(0)));
  Value pairsBefore = arith::MinUIOp::create(b, pairs, emitter.emit(block));
  return emitter.addLeaf(arith::MaxSIOp::create(
      b, emitter.emit(before + block + emitter.addLeaf(pairsBefore) + second),
      emitter.emit(Poly(0))));
}

ProductTiler::Tiles AttentionTiler::place(const Poly &number,
                                          ArrayRef<Poly> counts) {
  IndexSpace &space = formula.space;
  Index at = space.delinearize(number, counts.drop_back());
  Poly last = counts[Row] - 1;
  if (!attention.laterRowsSeeMore || last == 0)
    return at;
  auto mirrorIfOdd = [&](const Poly &parity, const Poly &row) {
    Value isOdd = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt,
                                        emitter.emit(space.mod(parity, 2)),
                                        emitter.emit(Poly(0)));
    return arith::SelectOp::create(b, isOdd, emitter.emit(last - row),
                                   emitter.emit(row));
  };
  Value row =
      emitter.emit(*attention.laterRowsSeeMore ? last - at[Row] : at[Row]);
  if (isPersistent()) {
    // With an odd count, two heads' middle tiles then make a pair.
    if (!counts[Row].isMultipleOf(2))
      at[Row] = emitter.addLeaf(arith::MaxSIOp::create(
          b, mirrorIfOdd(at[Batch], at[Row]), emitter.emit(Poly(0))));
    row = mirrorIfOdd(at[Row] + *attention.laterRowsSeeMore,
                      space.floorDiv(at[Row], 2));
  }
  return {at[Batch], emitter.addLeaf(arith::MaxSIOp::create(
                         b, row, emitter.emit(Poly(0))))};
}

//===----------------------------------------------------------------------===//
// A step's scores
//===----------------------------------------------------------------------===//

Window AttentionTiler::getWindow(Axis axis, const Poly &tile, int64_t size,
                                 unsigned dim, const Poly &extent) {
  if (axis != K)
    return ProductTiler::getWindow(axis, tile, size, dim, extent);
  Window window = keys.window;
  window.dim = dim;
  return window;
}

Value AttentionTiler::keepIf(Value holds, Value tile,
                             function_ref<Value()> otherwise) {
  if (!holds)
    return otherwise();
  auto branch =
      scf::IfOp::create(b, tile.getType(), holds, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, tile);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, emitter.scoped(otherwise));
  return branch.getResult(0);
}

Value AttentionTiler::applyMask(const KeyMask &mask, Value isInside) {
  const Node *node = mask.node;
  Value kept =
      emitter.broadcast(emitter.emit(node->operands[mask.kept]), kScoreAxes);
  return keepIf(isInside, kept, [&] {
    // The emitter would fuse the sum with a product that is left out.
    if (node->applies<arith::AddFOp>())
      return apply<arith::AddFOp>(kept,
                                  emitter.emit(node->operands[1 - mask.kept]));
    return apply<arith::SelectOp>(emitter.emit(node->operands[0]),
                                  emitter.emit(node->operands[1]),
                                  emitter.emit(node->operands[2]));
  });
}

void AttentionTiler::awaitScores(const Node *scores) {
  ArrayRef<Product> all = products.getScores();
  for (auto [number, product] : llvm::enumerate(all)) {
    if (Value started = std::exchange(pendingScores[number], nullptr))
      emitter.define(
          product.node,
          wait(started, std::ssize(all) - 1 - static_cast<int64_t>(number)));
    if (product.node == scores)
      return;
  }
}

Value AttentionTiler::emitOnScores(const Node *node, double fill) {
  std::function<void(const Node *)> prepare = [&](const Node *part) {
    if (!(part->axes & bitOf(K)) || !emitted.insert(part).second)
      return;
    if (part->kind == Node::Contract)
      return awaitScores(part);
    const KeyMask *mask = llvm::find_if(
        attention.masks, [&](const KeyMask &own) { return own.node == part; });
    if (mask != attention.masks.end()) {
      prepare(part->operands[mask->kept]);
      return emitter.define(
          part,
          applyMask(*mask, keys.isInside[mask - attention.masks.begin()]));
    }
    // A load arrives while the scores are awaited.
    for (const Node *input : formula.getInputs(part))
      if (input->kind == Node::Load)
        emitter.emit(input);
    llvm::for_each(formula.getInputs(part), prepare);
    if (Value own = emitInstead(part))
      emitter.define(part, own);
    else if (needsScores(formula, part))
      emitter.emit(part);
  };
  prepare(node);
  Value tile = emitter.broadcast(emitter.emit(node), kScoreAxes);
  if (!keys.isWhole)
    return tile;
  return keepIf(keys.isWhole, tile, [&] {
    return apply<arith::SelectOp>(emitter.emitMask({}, bitOf(K)), tile,
                                  getReal(fill, node->type));
  });
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

ProductTiler::Accumulators AttentionTiler::step(const Tiles &tiles,
                                                ArrayRef<OperandTile> queries,
                                                Accumulators accs) {
  SmallVector<std::pair<ProductOperand, OperandTile>> staged;
  auto find = [&](const ProductOperand &operand) {
    return llvm::find_if(staged,
                         [&](const auto &own) { return own.first == operand; });
  };
  for (const Product &product : products.list) {
    if (find(product.rhs) != staged.end())
      continue;
    const ProductOperand *twin = findTwin(choice, products, product.rhs);
    OperandTile tile =
        twin ? find(*twin)->second : stage(describe(product.rhs), tiles);
    tile.isTransposed = twin;
    staged.emplace_back(product.rhs, tile);
  }
  emitter.setWindow(K, keys.window);
  pendingScores.clear();
  emitted.clear();
  for (auto [product, query] : llvm::zip_equal(products.getScores(), queries))
    pendingScores.push_back(
        multiply(product, query, find(product.rhs)->second, getInit(product)));

  SmallVector<Value> weights = weigh(accs);
  SmallVector<OperandTile, 2> operands;
  for (auto [product, tile] : llvm::zip_equal(products.getResults(), weights)) {
    operands.push_back({convert(tile, product.lhs.node->type)});
    if (countBuffers(product.lhs) != 0)
      operands.back() = stage(product.lhs, operands.back().tile, /*inner=*/1);
  }
  SmallVector<Value> started;
  for (auto [product, operand, acc] :
       llvm::zip(products.getResults(), operands, accs))
    started.push_back(
        multiply(product, operand, find(product.rhs)->second, acc));
  if (isAsync())
    started = WaitOp::create(b, ValueRange(started).getTypes(), started, 0)
                  .getResults();
  llvm::copy(started, accs.begin());
  return accs;
}

/// What every step needs of the rows, such as their log-sum-exp.
void AttentionTiler::hoistFromWeights() {
  DenseSet<const Node *> seen;
  for (const Product &scores : products.getScores())
    seen.insert(scores.node);
  for (const Product &result : products.getResults())
    formula.walk(result.lhs.node, seen, [&](const Node *node) {
      if (node->kind == Node::Load && !(node->axes & bitOf(K)) &&
          !node->isReduced)
        emitter.emit(node);
    });
}

ProductTiler::Accumulators AttentionTiler::accumulate(Tiles tiles,
                                                      const Part &part) {
  VisibleKeys visible(emitter, attention, getSize(K));
  Steps steps = takePart({0, visible.countSteps()}, part);
  SmallVector<OperandTile, 2> queries;
  for (const Product &scores : products.getScores())
    queries.push_back(stage(describe(scores.lhs), tiles));
  hoistFromWeights();
  return emitter.emitLoop(steps.count, getNeutralAccumulators(),
                          [&](const Poly &number, Accumulators carried) {
                            keys = visible.locate(steps.first + number);
                            return step(tiles, queries, std::move(carried));
                          });
}
