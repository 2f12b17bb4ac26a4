// An scf.for is parallel if, for each write and each access to the same buffer,
// some dimension keeps different iterations apart.

#include "ParallelNest.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "raddle/Core/Analysis/Independence.h"
#include "raddle/Core/Analysis/Ranges.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

/// Larger factors and offsets are not followed, so that nothing overflows.
constexpr int64_t kMaxFactor = INT32_MAX;
constexpr unsigned kMaxIndexOps = 32;

bool raddle::isMapped(Operation *op) {
  auto forall = dyn_cast<scf::ForallOp>(op);
  return forall && forall.getMapping();
}

bool raddle::isMappedToBlocks(Operation *op) {
  return isMapped(op) && llvm::any_of(*cast<scf::ForallOp>(op).getMapping(),
                                      llvm::IsaPred<gpu::GPUBlockMappingAttr>);
}

/// Upstream's bounds do not see through a maximum, nor that a remainder
/// cancels.
static std::optional<int64_t> boundByProof(Value size) {
  constexpr int64_t kMost = int64_t{1} << 24;
  Ranges ranges([](Value shaped, int64_t dim) -> OpFoldResult {
    auto view = shaped.getDefiningOp<memref::SubViewOp>();
    if (view && view.getDroppedDims().none())
      return view.getMixedSizes()[dim];
    for (Operation *user : shaped.getUsers())
      if (auto own = dyn_cast<memref::DimOp>(user);
          own && own.getConstantIndex() == dim)
        return own.getResult();
    llvm_unreachable("only a memref.dim asks");
  });
  SmallVector<Region *> regions;
  for (Region *region = size.getParentRegion(); region;
       region = region->getParentRegion())
    regions.push_back(region);
  for (Region *region : llvm::reverse(regions))
    ranges.enter(*region);
  Poly poly = ranges.get(size);
  if (!ranges.provesNonNegative(kMost - poly))
    return std::nullopt;
  return *llvm::partition_point(llvm::seq(kMost + 1), [&](int64_t bound) {
    return !ranges.provesNonNegative(bound - poly);
  });
}

static std::optional<int64_t> boundDirectly(OpFoldResult size) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return known;
  if (auto least = cast<Value>(size).getDefiningOp<arith::MinSIOp>()) {
    std::optional<int64_t> known = getConstantIntValue(least.getRhs());
    return known ? known : boundDirectly(least.getLhs());
  }
  std::optional<int64_t> bound = ValueBoundsConstraintSet::computeConstantBound(
      presburger::BoundType::UB, size, nullptr, /*closedUB=*/true);
  return bound ? bound : boundByProof(cast<Value>(size));
}

/// Follows a buffer's size back, also around loops.
static std::optional<int64_t> boundBySources(memref::DimOp root) {
  SetVector<std::pair<Value, int64_t>> sizes;
  int64_t most = 0;
  auto add = [&](OpFoldResult size) {
    auto value = dyn_cast<Value>(size);
    if (auto dim = value ? value.getDefiningOp<memref::DimOp>() : nullptr) {
      if (dim.getConstantIndex())
        sizes.insert({dim.getSource(), *dim.getConstantIndex()});
      return dim.getConstantIndex().has_value();
    }
    // Any other may depend on the root in turn.
    std::optional<int64_t> bound = boundDirectly(size);
    most = std::max(most, bound.value_or(0));
    return bound.has_value();
  };
  bool isBounded = add(root.getResult());
  for (size_t next = 0; isBounded && next < sizes.size(); ++next) {
    auto [buffer, dim] = sizes[next];
    auto type = dyn_cast<MemRefType>(buffer.getType());
    if (!type || dim >= type.getRank())
      return std::nullopt;
    SmallVector<OpOperand *> incoming = getIncoming(buffer);
    Operation *op = buffer.getDefiningOp();
    if (!type.isDynamicDim(dim))
      most = std::max(most, type.getDimSize(dim));
    else if (auto slice = dyn_cast_if_present<memref::SubViewOp>(op))
      isBounded = add(slice.getSizes()[type.getDynamicDimIndex(dim)]);
    else if (isa_and_present<memref::AllocOp, memref::AllocaOp>(op))
      isBounded = add(op->getOperand(type.getDynamicDimIndex(dim)));
    else if (isa_and_present<memref::CastOp, memref::MemorySpaceCastOp>(op))
      sizes.insert({op->getOperand(0), dim});
    else
      isBounded = !incoming.empty();
    if (type.isDynamicDim(dim))
      for (OpOperand *source : incoming)
        sizes.insert({source->get(), dim});
  }
  return isBounded ? std::optional(most) : std::nullopt;
}

std::optional<int64_t> raddle::findUpperBound(OpFoldResult size) {
  if (std::optional<int64_t> bound = boundDirectly(size))
    return bound;
  auto dim = cast<Value>(size).getDefiningOp<memref::DimOp>();
  return dim ? boundBySources(dim) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Independence
//===----------------------------------------------------------------------===//

namespace {
/// The indices `terms + low` to `terms + high`. A term is the loop's variable,
/// or a value from outside the loop, times a factor.
struct Span {
  llvm::SmallDenseMap<Value, int64_t> terms;
  int64_t low = 0, high = 0;
};

/// What one access touches of a buffer from outside the loop, by dimension.
struct Footprint {
  Value buffer;
  SmallVector<std::optional<Span>> spans;
};

class Independence {
public:
  explicit Independence(scf::ForOp loop) : loop(loop) {}
  bool prove(const BufferAliases &aliases);

private:
  bool add(Span &span, OpFoldResult index, int64_t factor, unsigned &budget);
  std::optional<Span> getSpan(OpFoldResult first, std::optional<int64_t> width);
  Footprint getFootprint(const BufferAccess &access);
  bool liesBeyond(const Span &moving, const Span &fixed);
  bool stayApart(const Footprint &lhs, const Footprint &rhs);

  scf::ForOp loop;
};
} // namespace

bool Independence::add(Span &span, OpFoldResult index, int64_t factor,
                       unsigned &budget) {
  auto isSmall = [](int64_t n) { return -kMaxFactor <= n && n <= kMaxFactor; };
  auto addRange = [&](int64_t low, int64_t high) {
    if (!isSmall(low) || !isSmall(high))
      return false;
    span.low += std::min(low * factor, high * factor);
    span.high += std::max(low * factor, high * factor);
    return isSmall(span.low) && isSmall(span.high);
  };
  if (budget == 0 || !isSmall(factor))
    return false;
  --budget;
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return addRange(*known, *known);
  auto value = cast<Value>(index);
  // Outside the loop only a shift is followed, which relates `k + 1` to `k`.
  Operation *op = value.getDefiningOp();
  bool isShift = isa_and_present<arith::AddIOp, arith::SubIOp>(op) &&
                 getConstantIntValue(op->getOperand(1));
  if (value == loop.getInductionVar() ||
      (loop.isDefinedOutsideOfLoop(value) && !isShift)) {
    span.terms[value] += factor;
    if (span.terms[value] == 0)
      span.terms.erase(value);
    return true;
  }
  if (scf::ForOp inner = scf::getForInductionVarOwner(value)) {
    std::optional<int64_t> first = getConstantIntValue(inner.getLowerBound());
    std::optional<int64_t> last = findUpperBound(value);
    return first && last && *first <= *last && addRange(*first, *last);
  }
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return add(span, op->getOperand(0), factor, budget) &&
           add(span, op->getOperand(1),
               isa<arith::SubIOp>(op) ? -factor : factor, budget);
  if (isa_and_present<arith::MulIOp>(op))
    for (unsigned side : {0, 1})
      if (std::optional<int64_t> by = getConstantIntValue(op->getOperand(side)))
        return isSmall(*by) &&
               add(span, op->getOperand(1 - side), factor * *by, budget);
  return false;
}

std::optional<Span> Independence::getSpan(OpFoldResult first,
                                          std::optional<int64_t> width) {
  Span span;
  unsigned budget = kMaxIndexOps;
  if (!width || *width > kMaxFactor || !add(span, first, 1, budget))
    return std::nullopt;
  span.high += std::max<int64_t>(*width - 1, 0);
  return span;
}

Footprint Independence::getFootprint(const BufferAccess &access) {
  Footprint footprint{access.buffer, {}};
  // A view that the loop takes bounds whatever is done through it.
  memref::SubViewOp outermost;
  while (!loop.isDefinedOutsideOfLoop(footprint.buffer)) {
    auto view = footprint.buffer.getDefiningOp<ViewLikeOpInterface>();
    if (!view)
      return footprint;
    outermost = dyn_cast<memref::SubViewOp>(*view);
    footprint.buffer = view.getViewSource();
  }
  if (outermost) {
    for (auto [offset, size, stride] :
         llvm::zip(outermost.getMixedOffsets(), outermost.getMixedSizes(),
                   outermost.getMixedStrides()))
      footprint.spans.push_back(isOneInteger(stride)
                                    ? getSpan(offset, findUpperBound(size))
                                    : std::nullopt);
    return footprint;
  }
  if (footprint.buffer != access.buffer)
    return footprint;

  auto touch = [&](ValueRange indices, ArrayRef<int64_t> widths) {
    size_t leading = indices.size() - widths.size();
    for (auto [dim, index] : llvm::enumerate(indices))
      footprint.spans.push_back(
          getSpan(index, dim < leading ? 1 : widths[dim - leading]));
  };
  TypeSwitch<Operation *>(access.op)
      .Case<memref::LoadOp, memref::StoreOp>(
          [&](auto op) { touch(op.getIndices(), {}); })
      .Case<vector::LoadOp, vector::StoreOp, vector::MaskedLoadOp,
            vector::MaskedStoreOp>([&](auto op) {
        touch(op.getIndices(), op.getVectorType().getShape());
      })
      .Case([&](VectorTransferOpInterface op) {
        touch(op.getIndices(), op.getTransferChunkAccessed());
      });
  return footprint;
}

/// Whether the loop's bounds keep all of `moving` on one side of `fixed`.
bool Independence::liesBeyond(const Span &moving, const Span &fixed) {
  Value variable = loop.getInductionVar();
  int64_t factor = moving.terms.lookup(variable);
  if (factor == 0 || fixed.terms.contains(variable))
    return false;
  return llvm::any_of(ArrayRef{false, true}, [&](bool isLast) {
    Span end = moving;
    end.terms.erase(variable);
    unsigned budget = kMaxIndexOps;
    if (!add(end, isLast ? loop.getUpperBound() : loop.getLowerBound(), factor,
             budget) ||
        !add(end, Builder(loop).getIndexAttr(isLast), -factor, budget) ||
        end.terms != fixed.terms)
      return false;
    return isLast == (factor < 0) ? end.low > fixed.high : end.high < fixed.low;
  });
}

/// Whether no iteration's `lhs` meets another iteration's `rhs`.
bool Independence::stayApart(const Footprint &lhs, const Footprint &rhs) {
  if (lhs.buffer != rhs.buffer)
    return false;
  int64_t step =
      std::min(getConstantIntValue(loop.getStep()).value_or(1), kMaxFactor);
  for (auto [left, right] : llvm::zip(lhs.spans, rhs.spans)) {
    if (left && right &&
        (liesBeyond(*left, *right) || liesBeyond(*right, *left)))
      return true;
    if (!left || !right || left->terms != right->terms)
      continue;
    int64_t factor = std::abs(left->terms.lookup(loop.getInductionVar()));
    int64_t reach = std::max(left->high - right->low, right->high - left->low);
    if (factor == 0 ? left->high < right->low || right->high < left->low
                    : reach < std::min(factor, kMaxFactor) * step)
      return true;
  }
  return false;
}

/// The op of a memref.generic_atomic_rmw that only combines, or null.
static Operation *findCombiner(Operation *op) {
  auto atomic = dyn_cast<memref::GenericAtomicRMWOp>(op);
  if (!atomic || !atomic.getCurrentValue().hasOneUse())
    return nullptr;
  Operation *combiner = *atomic.getCurrentValue().user_begin();
  Value next = atomic.getBody()->getTerminator()->getOperand(0);
  return next.getDefiningOp() == combiner && linalg::getCombinerOpKind(combiner)
             ? combiner
             : nullptr;
}

/// Atomics of one kind may come in any order, if nothing asks what they found.
static bool commute(Operation *lhs, Operation *rhs) {
  if (!lhs->use_empty() || !rhs->use_empty() ||
      !llvm::equal(lhs->getResultTypes(), rhs->getResultTypes()))
    return false;
  if (Operation *left = findCombiner(lhs), *right = findCombiner(rhs);
      left && right)
    return left->getName() == right->getName();
  auto left = dyn_cast<memref::AtomicRMWOp>(lhs);
  auto right = dyn_cast<memref::AtomicRMWOp>(rhs);
  return left && right && left.getKind() == right.getKind() &&
         left.getKind() != arith::AtomicRMWKind::assign;
}

bool Independence::prove(const BufferAliases &aliases) {
  if (loop.getNumResults() != 0 || loop.getUnsignedCmp() ||
      !loop.getInductionVar().getType().isIndex())
    return false;
  if (std::optional<APInt> trips = loop.getStaticTripCount();
      loop->hasAttr(kIndependentAttr) || (trips && trips->ule(1)))
    return true;

  SmallVector<BufferAccess> accesses = aliases.getAccesses(loop);
  if (llvm::any_of(accesses, [](auto access) { return !access.buffer; }))
    return false;
  // Each iteration has its own copy of what it allocates.
  llvm::erase_if(accesses, [&](const BufferAccess &access) {
    Value root = getRootBuffer(access.buffer);
    return !loop.isDefinedOutsideOfLoop(root) &&
           isa_and_present<memref::AllocOp, memref::AllocaOp>(
               root.getDefiningOp());
  });
  SmallVector<Footprint> footprints = llvm::map_to_vector(
      accesses, [&](const BufferAccess &own) { return getFootprint(own); });
  for (auto [write, written] : llvm::zip(accesses, footprints)) {
    if (!write.writes)
      continue;
    for (auto [other, touched] : llvm::zip(accesses, footprints))
      if (aliases.mayAlias(write.buffer, other.buffer) &&
          !commute(write.op, other.op) &&
          (hasFreeStrides(other.buffer) || !stayApart(written, touched)))
        return false;
  }
  return true;
}

static bool isParallel(Operation *op, const BufferAliases &aliases) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return Independence(loop).prove(aliases);
  return isa<scf::ForallOp, scf::ParallelOp>(op) && op->getNumResults() == 0;
}

//===----------------------------------------------------------------------===//
// Nests
//===----------------------------------------------------------------------===//

bool raddle::onlyAsserts(Operation *root,
                         function_ref<bool(Operation *)> isIgnored) {
  return !root->walk<WalkOrder::PreOrder>([&](Operation *op) {
                auto own = dyn_cast<MemoryEffectOpInterface>(op);
                if (isa<cf::AssertOp>(op))
                  return WalkResult(success(isIgnored(op)));
                return WalkResult(success(
                    own ? own.hasNoEffect()
                        : op->hasTrait<OpTrait::HasRecursiveMemoryEffects>()));
              })
              .wasInterrupted();
}

/// The one op of `body` that is not pure, if there is just one. The program's
/// own assertions count, since they must run even where that op has no trips.
static Operation *findOnlyWork(Block &body) {
  auto isGuard = [](Operation *op) { return op->hasAttr(kGuardAttr); };
  Operation *work = nullptr;
  for (Operation &op : body.without_terminator())
    if (!onlyAsserts(&op, isGuard) && std::exchange(work, &op))
      return nullptr;
  return work;
}

std::optional<ParallelNest> ParallelNest::match(Operation *op,
                                                const BufferAliases &aliases) {
  if (!isParallel(op, aliases))
    return std::nullopt;
  ParallelNest nest(op);
  auto isFixed = [&](Value bound) {
    return getConstantIntValue(bound) ||
           !op->getRegion(0).isAncestor(bound.getParentRegion());
  };
  while (!isMapped(op)) {
    Operation *inner = findOnlyWork(nest.getBody());
    if (!inner || isMapped(inner) ||
        !llvm::all_of(inner->getOperands(), isFixed) ||
        !isParallel(inner, aliases))
      break;
    nest.loops.push_back(inner);
  }
  return nest;
}

SmallVector<ParallelNest::Axis> ParallelNest::getAxes() const {
  auto fold = [](OpFoldResult bound) {
    auto value = dyn_cast<Value>(bound);
    return value ? getAsOpFoldResult(value) : bound;
  };
  SmallVector<Axis> axes;
  for (Operation *op : loops) {
    auto loop = cast<LoopLikeOpInterface>(op);
    auto variables = loop.getLoopInductionVars();
    auto firsts = loop.getLoopLowerBounds();
    auto ends = loop.getLoopUpperBounds();
    auto steps = loop.getLoopSteps();
    if (!variables || !firsts || !ends || !steps)
      llvm_unreachable("every scf loop knows its bounds");
    for (auto [variable, first, end, step] :
         llvm::zip_equal(*variables, *firsts, *ends, *steps))
      axes.push_back({variable, fold(first), fold(end), fold(step)});
  }
  if (loops.empty() || !isMapped(getRoot()))
    return axes;
  // Neighbouring threads differ in x.
  auto mapping = cast<scf::ForallOp>(getRoot()).getDeviceMappingAttrs();
  auto getRank = [&](const Axis &axis) {
    return mapping[cast<BlockArgument>(axis.variable).getArgNumber()]
        .getRelativeIndex();
  };
  if (mapping.size() == axes.size())
    llvm::sort(axes, [&](const Axis &lhs, const Axis &rhs) {
      return getRank(lhs) > getRank(rhs);
    });
  return axes;
}

SmallVector<Operation *> ParallelNest::getOps() const {
  SmallVector<Operation *> ops;
  for (Operation *loop : loops)
    for (Operation &op : loop->getRegion(0).front().without_terminator())
      if (!llvm::is_contained(loops, &op))
        ops.push_back(&op);
  return ops;
}

std::optional<int64_t> ParallelNest::boundPoints() const {
  int64_t points = 1;
  for (const Axis &axis : getAxes()) {
    std::optional<int64_t> first = getConstantIntValue(axis.first);
    if (!first)
      first = ValueBoundsConstraintSet::computeConstantBound(
          presburger::BoundType::LB, axis.first);
    std::optional<int64_t> end = findUpperBound(axis.end);
    int64_t step = getConstantIntValue(axis.step).value_or(0);
    int64_t length = 0;
    if (!first || !end || step < 1 || llvm::SubOverflow(*end, *first, length) ||
        llvm::MulOverflow(
            points, llvm::divideCeilSigned(std::max<int64_t>(length, 0), step),
            points))
      return std::nullopt;
  }
  return points;
}

static Value materialize(ImplicitLocOpBuilder &b, OpFoldResult index) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
}

Value ParallelNest::Axis::countTrips(ImplicitLocOpBuilder &b) const {
  Value start = materialize(b, first);
  Value stop = b.createOrFold<arith::MaxSIOp>(materialize(b, end), start);
  return b.createOrFold<arith::CeilDivUIOp>(
      b.createOrFold<arith::SubIOp>(stop, start), materialize(b, step));
}

Value ParallelNest::countPoints(ImplicitLocOpBuilder &b) const {
  Value points = arith::ConstantIndexOp::create(b, 1);
  for (const Axis &axis : getAxes())
    points = b.createOrFold<arith::MulIOp>(axis.countTrips(b), points);
  return points;
}

void ParallelNest::inlineAt(ImplicitLocOpBuilder &b, Value point) {
  SmallVector<Axis> axes = getAxes();
  for (Axis &axis : llvm::reverse(axes)) {
    Value trip = point;
    if (&axis != axes.begin()) {
      Value trips = axis.countTrips(b);
      trip = b.createOrFold<arith::RemUIOp>(point, trips);
      point = b.createOrFold<arith::DivUIOp>(point, trips);
    }
    trip = b.createOrFold<arith::MulIOp>(trip, materialize(b, axis.step));
    axis.variable.replaceAllUsesWith(
        b.createOrFold<arith::AddIOp>(trip, materialize(b, axis.first)));
  }
  for (Operation *loop : llvm::reverse(loops)) {
    Block &body = loop->getRegion(0).front();
    body.getTerminator()->erase();
    if (loop == getRoot())
      b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                           body.getOperations());
    else
      loop->getBlock()->getOperations().splice(loop->getIterator(),
                                               body.getOperations());
    loop->erase();
  }
  loops.clear();
}

Operation *ParallelNest::spread(ImplicitLocOpBuilder &b, Value first,
                                Value stride) {
  auto loop = scf::ForOp::create(b, first, countPoints(b), stride);
  auto inside = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), loop.getBody());
  inlineAt(inside, loop.getInductionVar());
  b.setInsertionPointAfter(loop);
  return loop;
}
