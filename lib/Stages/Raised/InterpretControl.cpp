// Loops and branches. They carry their results, and the buffers that they
// write.

#include "Interpreter.h"
#include "Loops.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

template <typename Mapping>
static bool isMappedTo(Operation *op) {
  auto loop = dyn_cast<scf::ForallOp>(op);
  return loop && loop.getMapping() &&
         llvm::any_of(*loop.getMapping(), llvm::IsaPred<Mapping>);
}

/// Those that outlive the op.
SmallVector<Value> Interpreter::findWrittenBuffers(Operation *op) {
  SetVector<Value> buffers;
  for (const BufferAccess &access : aliases.getAccesses(op)) {
    if (!access.writes || !isa_and_present<MemRefType>(
                              access.buffer ? access.buffer.getType() : Type()))
      continue;
    Value buffer = getViewedBuffer(access.buffer);
    if (!op->isAncestor(buffer.getParentRegion()->getParentOp()))
      buffers.insert(buffer);
  }
  return buffers.takeVector();
}

void Interpreter::repeat(Operation *op, ArrayRef<Axis> axes, State &state,
                         function_ref<void(State &)> body) {
  if (axes.empty())
    return body(state);
  const Axis &axis = axes.front();
  if (!prover.proves(axis.step - 1) || !axis.step.asConstant())
    return refuse("its step is not a positive constant");
  Poly trips = prover.simplify(
      prover.space.floorDiv(axis.end - axis.first + axis.step - 1, axis.step));
  if (prover.proves(trips * -1))
    return;
  if (prover.provesEqual(trips, 1)) {
    arrays[axis.variable] = {{}, terms.position(axis.first)};
    return repeat(op, axes.drop_front(), state, body);
  }

  Loop loop{terms.addVariable(kCounter), trips, !isa<scf::ForOp>(op)};
  SmallVector<CarriedArray, 0> carried;
  for (Array &array : state) {
    carried.push_back({terms.addVariable(), array, nullptr});
    array.element = terms.carried(carried.back().label, array.element->type,
                                  terms.getCoordinates(array.sizes.size()));
  }
  {
    Prover::Scope trip(prover, Terms::inside(loop.counter, trips));
    llvm::SaveAndRestore outer(variables);
    variables.emplace_back(loop.counter, trips - 1);
    arrays[axis.variable] = {
        {}, terms.position(axis.first + loop.counter * axis.step)};
    repeat(op, axes.drop_front(), state, body);
    for (auto [own, array] : llvm::zip_equal(carried, state)) {
      own.element = array.element;
      for (auto [before, after] : llvm::zip_equal(own.start.sizes, array.sizes))
        if (!prover.provesEqual(before, after))
          refuse("it carries a tensor whose sizes change");
    }
  }
  if (isRefused())
    return;

  std::map<AtomId, int64_t> tile = closeLoop(terms, loop, carried);
  if (isMappedTo<gpu::GPUBlockMappingAttr>(op))
    effects.blockTile->merge(tile);
  for (auto [array, own] : llvm::zip_equal(state, carried))
    array = {own.start.sizes, own.element};
}

void Interpreter::interpretLoop(Operation *op, ArrayRef<Axis> axes,
                                ValueRange starts) {
  Block &block = op->getRegion(0).front();
  SmallVector<Value> buffers = findWrittenBuffers(op);
  State state =
      llvm::map_to_vector<0>(starts, [&](Value start) { return get(start); });
  for (Value buffer : buffers)
    state.push_back(getContents(buffer));
  auto setBuffers = [&](const State &own) {
    for (auto [buffer, array] :
         llvm::zip_equal(buffers, llvm::drop_begin(own, starts.size())))
      contents[buffer] = array;
  };

  repeat(op, axes, state, [&](State &own) {
    setBuffers(own);
    own.truncate(starts.size());
    State yielded = interpret(block, own);
    if (auto loop = dyn_cast<scf::ForallOp>(op)) {
      for (Operation &inner : loop.getTerminator().getYieldingOps()) {
        auto share = cast<tensor::ParallelInsertSliceOp>(inner);
        llvm::SaveAndRestore place(terms.loc, share.getLoc());
        Array &whole = own[cast<BlockArgument>(share.getDest()).getArgNumber() -
                           loop.getRank()];
        View view =
            slice(viewWhole(whole.sizes), share, share.getDroppedDims());
        whole = write(whole, view, get(share.getSource()));
      }
    } else {
      own = yielded;
    }
    for (Value buffer : buffers)
      own.push_back(getContents(buffer));
  });
  setBuffers(state);
  for (auto [result, array] : llvm::zip(op->getResults(), state))
    arrays[result] = array;
}

/// Adds the limits that hold wherever the mask is `value`.
static void collectFacts(const Term *mask, bool value, Index &facts) {
  auto isOpposite = [&](const Term *side) {
    return side->kind == Term::Constant &&
           cast<BoolAttr>(side->attribute).getValue() != value;
  };
  if (mask->kind != Term::Choice)
    return;
  if (isOpposite(mask->operands[1])) {
    facts.append(mask->limits);
    collectFacts(mask->operands[0], value, facts);
  } else if (isOpposite(mask->operands[0])) {
    if (mask->limits.size() == 1)
      facts.push_back(-1 - mask->limits.front());
    collectFacts(mask->operands[1], value, facts);
  }
}

void Interpreter::interpretBranch(scf::IfOp op) {
  const Term *condition = get(op.getCondition()).element;
  if (!Terms::isMask(condition))
    return refuse("its condition is not made of sizes and counters");
  SmallVector<Value> buffers = findWrittenBuffers(op);
  size_t checks = effects.checks.size();
  auto take = [&](Region &region, bool value) {
    Index facts;
    collectFacts(condition, value, facts);
    Prover::Scope scope(prover, facts);
    State before = llvm::map_to_vector<0>(
        buffers, [&](Value buffer) { return getContents(buffer); });
    State after = region.empty() ? State() : interpret(region.front(), {});
    for (auto [buffer, array] : llvm::zip_equal(buffers, before))
      after.push_back(std::exchange(contents[buffer], array));
    return after;
  };
  State then = take(op.getThenRegion(), true);
  State otherwise = take(op.getElseRegion(), false);
  // The facts may not say all of when a side runs.
  if (effects.checks.size() != checks)
    refuse("it may reach outside its tensor");

  for (auto [number, first, second] : llvm::enumerate(then, otherwise)) {
    for (auto [lhs, rhs] : llvm::zip_equal(first.sizes, second.sizes))
      if (!prover.provesEqual(lhs, rhs))
        refuse("its two sides differ in size");
    Array joined{first.sizes,
                 terms.select(condition, first.element, second.element)};
    if (number < op.getNumResults())
      (isa<MemRefType>(op.getResult(number).getType())
           ? contents[op.getResult(number)]
           : arrays[op.getResult(number)]) = joined;
    else
      contents[buffers[number - op.getNumResults()]] = joined;
  }
}

/// A buffer is, if each side of a branch makes it for this result alone.
static bool isOwnValue(OpResult result) {
  if (!isa<MemRefType>(result.getType()))
    return true;
  return isa<scf::IfOp>(result.getOwner()) &&
         llvm::all_of(result.getOwner()->getRegions(), [&](Region &side) {
           SmallVector<Value> yielded = llvm::map_to_vector(
               side.front().getTerminator()->getOperands(), getViewedBuffer);
           Value buffer = yielded[result.getResultNumber()];
           return buffer.getDefiningOp<memref::AllocOp>() &&
                  buffer.getParentRegion() == &side &&
                  llvm::count(yielded, buffer) == 1;
         });
}

bool Interpreter::interpretControl(Operation *op) {
  // The threads of a block are Raddle's to place, and so are their barriers.
  if (isa<gpu::BarrierOp>(op))
    return true;
  if (!isa<scf::ForOp, scf::ForallOp, scf::IfOp>(op) || !point.empty() ||
      !llvm::all_of(op->getResults(), isOwnValue))
    return false;
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    interpretBranch(branch);
    return true;
  }

  effects.hasParallelLoop |= !isa<scf::ForOp>(op);
  if (!effects.blockTile && isMappedTo<gpu::GPUBlockMappingAttr>(op))
    effects.blockTile.emplace();
  SmallVector<Axis, 0> axes;
  auto loop = cast<LoopLikeOpInterface>(op);
  SmallVector<Value> counters = *loop.getLoopInductionVars();
  if (auto serial = dyn_cast<scf::ForOp>(op); serial && serial.getUnsignedCmp())
    return false;
  Index firsts = getIndices(*loop.getLoopLowerBounds());
  Index ends = getIndices(*loop.getLoopUpperBounds());
  Index steps = getIndices(*loop.getLoopSteps());
  for (auto [variable, first, end, step] :
       llvm::zip_equal(counters, firsts, ends, steps)) {
    if (!variable.getType().isIndex())
      return false;
    axes.push_back({variable, first, end, step});
  }
  if (isMappedTo<gpu::GPUWarpMappingAttr>(op)) {
    Poly warps = 1;
    for (const Axis &axis : axes)
      warps = warps * prover.space.floorDiv(
                          axis.end - axis.first + axis.step - 1, axis.step);
    effects.warps = std::max(effects.warps, warps.asConstant().value_or(0));
  }
  interpretLoop(op, axes, loop.getInits());
  return true;
}
