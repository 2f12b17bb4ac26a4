#include "TileEmitter.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Analysis/Choices.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

//===----------------------------------------------------------------------===//
// The frame around the tiles
//===----------------------------------------------------------------------===//

static SmallVector<ReassociationIndices> asOneGroup(int64_t rank) {
  if (rank == 0)
    return {};
  return {llvm::to_vector<2>(llvm::seq(rank))};
}

/// Upstream cannot collapse such a buffer if another of its sizes is dynamic.
static bool isAlwaysEmpty(RankedTensorType type) {
  return llvm::is_contained(type.getShape(), 0);
}

static Value flattenTensor(ImplicitLocOpBuilder &b, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getRank() == 1)
    return tensor;
  if (isAlwaysEmpty(type))
    return tensor::EmptyOp::create(b, ArrayRef<int64_t>{0},
                                   type.getElementType());
  if (type.getRank() == 0)
    return tensor::ExpandShapeOp::create(b, type.clone({1}), tensor,
                                         asOneGroup(0));
  return tensor::CollapseShapeOp::create(b, tensor, asOneGroup(type.getRank()));
}

static Value unflattenTensor(ImplicitLocOpBuilder &b, Value flat,
                             Value original) {
  auto type = cast<RankedTensorType>(original.getType());
  if (type.getRank() == 1)
    return flat;
  if (isAlwaysEmpty(type))
    return original;
  if (type.getRank() == 0)
    return tensor::CollapseShapeOp::create(b, type, flat, asOneGroup(0));
  return tensor::ExpandShapeOp::create(
      b, type, flat, asOneGroup(type.getRank()),
      tensor::getMixedSizes(b, b.getLoc(), original));
}

Operation *raddle::createBlockForall(ImplicitLocOpBuilder &b, Value count,
                                     ValueRange dests, ScheduleAttr schedule,
                                     ForallFn body) {
  auto mapping =
      gpu::GPUBlockMappingAttr::get(b.getContext(), gpu::MappingId::DimX);
  auto forall = scf::ForallOp::create(b, ArrayRef(getAsOpFoldResult(count)),
                                      dests, b.getArrayAttr(mapping));
  forall->setAttr(kScheduleAttr, schedule);
  b.setInsertionPointToStart(forall.getBody());
  SmallVector<Value> written =
      body(forall.getInductionVar(0),
           llvm::to_vector_of<Value>(forall.getRegionIterArgs()));
  b.setInsertionPointToStart(forall.getTerminator().getBody());
  for (auto [source, dest] :
       llvm::zip_equal(written, forall.getRegionIterArgs()))
    MergeWritesOp::create(b, source, dest);
  b.setInsertionPointAfter(forall);
  return forall;
}

TileEmitter::TileEmitter(func::FuncOp kernel, Formula &formula)
    : formula(formula), chip(getChip(kernel)), schedule(getSchedule(kernel)),
      b(kernel.getLoc(), kernel.front().getTerminator()), host(b),
      kernel(kernel),
      replaced(llvm::make_pointer_range(kernel.front().without_terminator())),
      positions(b, formula.space, b.getIndexType(),
                [this](AtomId leaf) { return emitLeaf(leaf); }),
      hostSizes(host, formula.space, b.getIndexType(),
                [this](AtomId leaf) { return emitLeaf(leaf); }),
      windows(formula.domain->getNumAxes()) {
  for (const Node *reduction : formula.collect(Node::Reduce))
    terms.insert(reduction->operands[0]);
}

Value TileEmitter::flatten(Value tensor) {
  Value &flat = flattened[tensor];
  if (!flat)
    flat = flattenTensor(host, tensor);
  return flat;
}

SmallVector<Value> TileEmitter::getDestinations() {
  return llvm::map_to_vector(
      formula.stores, [&](const Store &store) { return flatten(store.dest); });
}

Value TileEmitter::createWorkspace(const Poly &size, Type elementType) {
  return tensor::EmptyOp::create(
      host, ArrayRef(getAsOpFoldResult(emitOnHost(size))), elementType);
}

Poly TileEmitter::countParts(const Poly &blocks, const Poly &most) {
  Value one = emitOnHost(1);
  Value wanted = host.createOrFold<arith::DivSIOp>(
      emitOnHost(schedule.getSplit()),
      host.createOrFold<arith::MaxSIOp>(emitOnHost(blocks), one));
  Value count = host.createOrFold<arith::MaxSIOp>(
      host.createOrFold<arith::MinSIOp>(wanted, emitOnHost(most)), one);
  std::optional<int64_t> known = getConstantIntValue(count);
  return known ? *known : addLeaf(count);
}

void TileEmitter::finish(ValueRange written) {
  for (auto [number, store, flat] : llvm::enumerate(formula.stores, written))
    kernel.front().getTerminator()->setOperand(
        number, unflattenTensor(host, flat, store.dest));
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
}

void TileEmitter::readFrom(ValueRange dests) {
  for (auto [store, dest] : llvm::zip_equal(formula.stores, dests))
    if (inPlace.contains(store.dest))
      inPlace[store.dest] = dest;
}

Poly TileEmitter::addLeaf(Value index) {
  Poly leaf = formula.space.addLeaf(Interval::nonNegative());
  scalarLeaves[*leaf.asAtom()] = index;
  return leaf;
}

Value TileEmitter::scoped(function_ref<Value()> body) {
  llvm::SaveAndRestore outerWindows(windows);
  positions.enterRegion();
  values.enterRegion();
  coordinates.enterRegion();
  Value result = body();
  coordinates.leaveRegion();
  values.leaveRegion();
  positions.leaveRegion();
  return result;
}

SmallVector<Value> TileEmitter::emitBlocks(const Poly &count, ValueRange dests,
                                           Coalescing coalescing,
                                           BlockFn body) {
  Operation *forall = createBlockForall(
      b, emitOnHost(count), dests, schedule,
      [&](Value block, SmallVector<Value> outs) {
        OpBuilder::InsertionGuard guard(host);
        Operation *self = block.getParentBlock()->getParentOp();
        host.setInsertionPoint(self);
        // A destination that is read where it is written needs no copy.
        for (const Store &store : formula.stores)
          for (auto [dest, out] : llvm::zip_equal(dests, outs))
            if (dest == flattened.lookup(store.dest) &&
                formula.readsWhereItWrites(store.dest, store))
              inPlace[store.dest] = out;
        scoped([&] {
          outs = body(addLeaf(block), outs);
          self->setAttr(kCoalescedAttr,
                        b.getDenseI64ArrayAttr(
                            {windows[coalescing.axis].dim, coalescing.width}));
          return Value();
        });
        inPlace.clear();
        return outs;
      });
  return forall->getResults();
}

SmallVector<Value> TileEmitter::emitLoop(const Poly &count, ValueRange inits,
                                         LoopFn body) {
  Value first = emit(Poly(0));
  Value end = emit(count);
  auto loop =
      scf::ForOp::create(b, first, end, emit(Poly(1)), inits,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scoped([&] {
    scf::YieldOp::create(
        b, body(addLeaf(loop.getInductionVar()),
                llvm::to_vector_of<Value>(loop.getRegionIterArgs())));
    return Value();
  });
  return loop.getResults();
}

//===----------------------------------------------------------------------===//
// Positions and masks
//===----------------------------------------------------------------------===//

VectorType TileEmitter::getTileType(unsigned axes, Type elementType) const {
  int64_t shape[] = {1, 1};
  for (Axis axis : llvm::drop_begin(formula.domain->getAxes()))
    if ((axes & bitOf(axis)) && windows[axis].size != 1)
      shape[windows[axis].dim] = windows[axis].size;
  return VectorType::get(shape, elementType);
}

Value TileEmitter::broadcast(Value value, unsigned axes) {
  VectorType type = getTileType(axes, getElementTypeOrSelf(value));
  return value.getType() == type ? value
                                 : vector::BroadcastOp::create(b, type, value);
}

Value TileEmitter::splat(TypedAttr value, unsigned axes) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(getTileType(axes, value.getType()),
                                ArrayRef<Attribute>(value)));
}

Value TileEmitter::foldRows(Value tile, vector::CombiningKind kind) {
  return ReduceOp::create(b, tile, ArrayRef<int64_t>{1}, kind).getResult(0);
}

Value TileEmitter::anchor(Value tile, std::optional<Coalescing> coalescing) {
  return coalescing ? AnchorOp::create(b, tile.getType(), tile,
                                       windows[coalescing->axis].dim,
                                       coalescing->width)
                    : tile;
}

Value TileEmitter::emitCoordinate(Axis axis) {
  return coordinates.getOrCreate(axis, [&]() -> Value {
    const Window &window = windows[axis];
    Value origin = emit(window.origin);
    if (window.size == 1)
      return origin;
    Value step = vector::StepOp::create(
        b, VectorType::get(window.size, b.getIndexType()));
    step = vector::ShapeCastOp::create(
        b, getTileType(bitOf(axis), b.getIndexType()), step);
    if (window.step != 1)
      step = arith::MulIOp::create(
          b, step, broadcast(emit(Poly(window.step)), bitOf(axis)));
    return arith::AddIOp::create(b, broadcast(origin, bitOf(axis)), step);
  });
}

Value TileEmitter::emitLeaf(AtomId leaf) {
  for (Axis axis : formula.domain->getAxes())
    if (formula.domain->getPosition(axis).asAtom() == leaf)
      return emitCoordinate(axis);
  if (auto data = formula.dataLeaves.find(leaf);
      data != formula.dataLeaves.end()) {
    Value value = emit(data->second);
    value = broadcast(value, data->second->axes);
    return arith::IndexCastOp::create(
        b, cast<VectorType>(value.getType()).clone(b.getIndexType()), value);
  }
  Value &scalar = scalarLeaves[leaf];
  if (!scalar) {
    scalar = formula.sizes.emitLeaf(host, leaf);
    // Says in the IR what the host has asserted, so that divisions stay
    // unsigned.
    if (formula.space.getAtom(leaf).range.low >= 0 &&
        !scalar.getDefiningOp<tensor::DimOp>())
      scalar = arith::MaxSIOp::create(host, scalar,
                                      arith::ConstantIndexOp::create(host, 0));
  }
  return scalar;
}

Value TileEmitter::emitMask(const Mask &mask, unsigned axes) {
  SmallVector<Value> parts;
  for (Axis axis : llvm::drop_begin(formula.domain->getAxes())) {
    if (!(axes & bitOf(axis)) || !windows[axis].limit)
      continue;
    Value sides[] = {emitCoordinate(axis), emit(*windows[axis].limit)};
    broadcastTogether(b, sides);
    parts.push_back(arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                          sides[0], sides[1]));
  }
  if (!mask.bounds.isAlways() || parts.empty())
    parts.push_back(positions.emit(mask.bounds));
  for (const Node *condition : mask.conditions)
    parts.push_back(emit(condition));
  broadcastTogether(b, parts);
  Value all = parts.front();
  for (Value part : llvm::drop_begin(parts))
    all = arith::AndIOp::create(b, all, part);
  return all;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Value raddle::castElements(ImplicitLocOpBuilder &b, Value tile,
                           Type elementType) {
  auto type = cast<VectorType>(tile.getType());
  if (type.getElementType() == elementType)
    return tile;
  return arith::IndexCastOp::create(b, type.clone(elementType), tile);
}

Value TileEmitter::getSource(const Node *load) {
  Value updated = inPlace.lookup(load->value);
  return updated ? updated : flatten(load->value);
}

void TileEmitter::prefetch(const Node *load) {
  int64_t line = kCacheLineBytes / getStorageBytes(load->type);
  for (Axis axis : {Column, Row}) {
    if (!isContiguous(formula, load->position, axis))
      continue;
    scoped([&] {
      Window &window = windows[axis];
      window.size = llvm::divideCeilSigned(window.size, line);
      window.step = line;
      Value position = broadcast(emit(load->position), load->axes);
      PrefetchOp::create(
          b, load->loc, getSource(load), position,
          broadcast(emitMask(load->mask, load->axes), load->axes));
      return Value();
    });
    return;
  }
}

Value TileEmitter::emitLoad(const Node *load, Value fill) {
  Type stored = getElementTypeOrSelf(load->value);
  VectorType type = getTileType(load->axes, stored);
  Value position = broadcast(emit(load->position), load->axes);
  Value mask = broadcast(emitMask(load->mask, load->axes), load->axes);
  fill = fill ? castElements(b, broadcast(fill, load->axes), stored)
              : ub::PoisonOp::create(b, type);
  auto gather = vector::GatherOp::create(b, type, getSource(load),
                                         emit(Poly(0)), position, mask, fill);
  return anchor(castElements(b, gather, load->type),
                coalesceLoad ? coalesceLoad(load) : std::nullopt);
}

Value TileEmitter::emitStore(Value dest, const Poly &position, Value value,
                             unsigned axes,
                             std::optional<Coalescing> coalescing,
                             const Mask &mask) {
  value = castElements(b, anchor(broadcast(value, axes), coalescing),
                       getElementTypeOrSelf(dest));
  Value at = broadcast(emit(position), axes);
  Value live = broadcast(emitMask(mask, axes), axes);
  return vector::ScatterOp::create(b, dest.getType(), dest, emit(Poly(0)), at,
                                   live, value)
      .getResult();
}

static bool mayFuse(const Node *node) {
  auto attributes = dyn_cast_if_present<DictionaryAttr>(node->attribute);
  return node->applies<arith::MulFOp>() &&
         node->type.getIntOrFloatBitWidth() > 8 &&
         !(attributes && attributes.contains(kExactAttr));
}

/// A node may be computed in several walks or kernels, and must get the same
/// bits in each. So the formula decides what fuses, and not LLVM.
Value TileEmitter::emitFused(const Node *node) {
  bool subtracts = node->applies<arith::SubFOp>();
  if (!subtracts && !node->applies<arith::AddFOp>())
    return {};
  for (unsigned side : {0, 1}) {
    const Node *product = node->operands[side];
    if (!mayFuse(product))
      continue;
    Value parts[] = {emit(product->operands[0]), emit(product->operands[1]),
                     emit(node->operands[1 - side])};
    if (Value &negated = parts[side == 0 ? 2 : 0]; subtracts)
      negated = arith::NegFOp::create(b, node->loc, negated);
    broadcastTogether(b, parts);
    return math::FmaOp::create(b, node->loc, parts[0], parts[1], parts[2]);
  }
  return {};
}

Value TileEmitter::emitNew(const Node *node) {
  if (Value fused = emitFused(node))
    return fused;
  SmallVector<Value> operands;
  for (const Node *operand : node->operands)
    operands.push_back(emit(operand));
  Location outer = b.getLoc();
  llvm::scope_exit restore([&] { b.setLoc(outer); });
  b.setLoc(node->loc);

  switch (node->kind) {
  case Node::Constant:
    return arith::ConstantOp::create(b, cast<TypedAttr>(node->attribute));
  case Node::Scalar:
    return getValueOrCreateCastToIndexLike(host, node->loc, node->type,
                                           node->value);
  case Node::Position:
    return castElements(b, broadcast(emit(node->position), node->axes),
                        node->type);
  case Node::Inside:
    return emitMask(node->mask, 0);
  case Node::Live:
    return emitMask(node->mask, node->axes);
  case Node::Load:
    return emitLoad(node, operands.empty() ? Value() : operands[0]);
  case Node::Checked:
    AssertOp::create(b, broadcast(operands[1], node->operands[1]->axes),
                     cast<StringAttr>(node->attribute));
    return operands[0];
  case Node::Apply: {
    broadcastTogether(b, operands);
    auto tile = dyn_cast<VectorType>(operands.front().getType());
    OperationState state(node->loc, *node->name);
    state.addOperands(operands);
    state.addTypes(tile ? tile.clone(node->type) : node->type);
    if (node->attribute)
      state.addAttributes(cast<DictionaryAttr>(node->attribute).getValue());
    // A sum's terms are the exception, since a reduction is computed once.
    if (node->applies<arith::MulFOp, math::PowFOp, math::FPowIOp>() &&
        !terms.contains(node))
      state.attributes.set(kExactAttr, b.getUnitAttr());
    return b.create(state)->getResult(0);
  }
  case Node::Reduce:
  case Node::Contract:
    break;
  }
  llvm_unreachable("reductions and contractions are defined before their use");
}

Value TileEmitter::emit(const Node *node) {
  return values.getOrCreate(node, [&] { return emitNew(node); });
}

void TileEmitter::define(const Node *node, Value value) {
  values.getOrCreate(node, [&] { return value; });
}

TileEmitter::Emitted TileEmitter::emitApart(ArrayRef<const Node *> nodes) {
  Emitted emitted;
  scoped([&] {
    for (const Node *node : nodes)
      emitted.emplace_back(node, emit(node));
    return Value();
  });
  return emitted;
}

void TileEmitter::hoist(const Node *node, Axis axis) {
  SmallVector<const Node *> pending = {node};
  DenseSet<const Node *> seen;
  while (!pending.empty()) {
    node = pending.pop_back_val();
    if (!seen.insert(node).second)
      continue;
    bool isPending =
        node->isReduced && llvm::any_of(formula.collect(Node::Reduce, node),
                                        [&](const Node *needed) {
                                          return !values.contains(needed);
                                        });
    if (!(node->axes & bitOf(axis)) && !isPending)
      emit(node);
    else if (node->kind != Node::Reduce)
      pending.append(formula.getInputs(node));
  }
}

Value TileEmitter::emitFilled(const Node *node, unsigned axes, Axis axis,
                              TypedAttr fill) {
  if (!windows[axis].limit)
    return broadcast(emit(node), axes);
  if (node->kind == Node::Load && (node->axes & bitOf(axis)) &&
      !values.contains(node) &&
      (node->operands.empty() || node->operands[0]->attribute == fill)) {
    define(node, emitLoad(node, splat(fill, node->axes)));
    return broadcast(emit(node), axes);
  }
  Value value = broadcast(emit(node), axes);
  Value live = broadcast(emitMask({}, bitOf(axis)), axes);
  return arith::SelectOp::create(b, live, value, splat(fill, axes));
}
