// A scatter of rows comes as a loop that inserts a slice in each trip. Slices
// are kernels, so the host would launch one for each row. With an inner loop
// over the slice's elements instead, the whole nest is scalar code.
//
// Such code also computes the elementwise values that only it reads, as the new
// keys of a cache, which would else take a launch and a buffer.

#include "Generics.h"
#include "Positions.h"
#include "Slices.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Support/Holds.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SCALARIZESCATTERS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// These keep the time for a program linear in its size.
constexpr int64_t kMaxOps = 256;
constexpr unsigned kMaxDepth = 8;

/// Whether each trip of `root` takes `value` from memory.
static bool isLoaded(Value value, Operation *root) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp();
        op && root->isProperAncestor(op)) {
      if (isa<tensor::ExtractOp, memref::LoadOp>(op))
        return true;
      sources.insert_range(op->getOperands());
    }
  return false;
}

static bool isScatter(scf::ForOp root) {
  int64_t ops = 0;
  bool scatters = false;
  WalkResult walk = root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
      for (auto [offset, size] :
           llvm::zip(insert.getMixedOffsets(), insert.getMixedSizes()))
        scatters |= isOneInteger(size) && isa<Value>(offset) &&
                    isLoaded(cast<Value>(offset), root);
    return WalkResult(success(++ops <= kMaxOps));
  });
  return scatters && !walk.wasInterrupted();
}

namespace {
class Scalarizer {
public:
  explicit Scalarizer(scf::ForOp root) : root(root), positions(root) {}
  LogicalResult run();
  /// For a nest that is scalar code already. Says whether there were any.
  bool takeInProducers();

private:
  /// The insertion whose element is being computed.
  struct Target {
    Value dest, updated;
    Values place;
  };

  Value getElement(Code &b, Value tensor, ValueRange place);
  Value evaluate(Code &b, linalg::GenericOp op, OpResult result,
                 ValueRange place);
  Value insert(Code &b, tensor::InsertSliceOp op, Value dest, Values place);
  Value pick(Code &b, tensor::ConcatOp op, Values place);
  /// The dimensions of both sides that are longer than 1, if they match.
  std::optional<std::pair<SmallVector<int64_t>, SmallVector<int64_t>>>
  matchLongDims(Operation *reshape);
  bool canTakeIn(Operation *op);

  scf::ForOp root;
  Positions positions;
  /// Ops before the nest, which it computes itself.
  SetVector<Operation *> producers;
  std::optional<Target> target;
  int64_t budget = kMaxOps;
  bool isRefused = false;
};
} // namespace

Value Scalarizer::evaluate(Code &b, linalg::GenericOp op, OpResult result,
                           ValueRange place) {
  IRMapping values;
  for (OpOperand &use : op->getOpOperands())
    if (op.payloadUsesValueFromOperand(&use))
      values.map(
          op.getMatchingBlockArgument(&use),
          op.isScalar(&use)
              ? use.get()
              : getElement(b, use.get(),
                           b.apply(op.getMatchingIndexingMap(&use), place)));
  for (Operation &own : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(own))
      values.map(index.getResult(), place[index.getDim()]);
    else
      b.clone(own, values);
    // It might read what the insertion has already replaced.
    isRefused |=
        isa<tensor::ExtractOp>(own) && positions.isInScope(own.getOperand(0));
  }
  return values.lookupOrDefault(
      op.getBody()->getTerminator()->getOperand(result.getResultNumber()));
}

std::optional<std::pair<SmallVector<int64_t>, SmallVector<int64_t>>>
Scalarizer::matchLongDims(Operation *reshape) {
  auto findLongDims = [&](Value shaped) {
    return llvm::filter_to_vector(
        llvm::seq(cast<ShapedType>(shaped.getType()).getRank()),
        [&](int64_t dim) { return positions.getSize(shaped, dim) != 1; });
  };
  Value source = reshape->getOperand(0), result = reshape->getResult(0);
  SmallVector<int64_t> from = findLongDims(source), to = findLongDims(result);
  if (!llvm::equal(from, to, [&](int64_t own, int64_t dim) {
        return from.size() == 1 ||
               positions.getSize(source, own) == positions.getSize(result, dim);
      }))
    return std::nullopt;
  return std::pair(from, to);
}

/// Each part is read at its nearest element.
Value Scalarizer::pick(Code &b, tensor::ConcatOp op, Values place) {
  Num rest = b.of(place[op.getDim()]);
  Value picked;
  for (Value part : op.getInputs()) {
    int64_t size = cast<ShapedType>(part.getType()).getDimSize(op.getDim());
    place[op.getDim()] = least(greatest(rest, 0), size - 1);
    Value own = getElement(b, part, place);
    picked = picked ? choose(rest < 0, picked, own) : own;
    rest = rest - size;
  }
  return picked;
}

Value Scalarizer::getElement(Code &b, Value tensor, ValueRange place) {
  isRefused |= --budget < 0;
  Operation *op = tensor.getDefiningOp();
  if (!producers.contains(op) && (isRefused || !positions.isInScope(tensor)))
    op = nullptr;
  if (auto concat = dyn_cast_if_present<tensor::ConcatOp>(op);
      concat && producers.contains(op))
    return pick(b, concat, place);
  if (auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op))
    return getElement(b, slice.getSource(), locateInWhole(b, slice, place));
  if (auto cast = dyn_cast_if_present<tensor::CastOp>(op);
      cast && cast.getSource().getType().hasRank())
    return getElement(b, cast.getSource(), place);
  if (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    Value source = op->getOperand(0);
    Values inner(cast<ShapedType>(source.getType()).getRank(), b.index(0));
    auto dims = matchLongDims(op);
    isRefused |= !dims;
    if (dims)
      for (auto [own, dim] : llvm::zip_equal(dims->first, dims->second))
        inner[own] = place[dim];
    return getElement(b, source, inner);
  }
  if (auto map = dyn_cast_if_present<linalg::GenericOp>(op);
      map && isTileBody(*map.getBody()) &&
      map.getIndexingMapMatchingResult(cast<OpResult>(tensor)).isIdentity())
    return evaluate(b, map, cast<OpResult>(tensor), place);

  // Of a tensor that changes, an insertion may read only what it replaces.
  if (target && positions.isInScope(tensor)) {
    if (tensor == target->dest &&
        llvm::equal(place, target->place, [&](Value lhs, Value rhs) {
          return positions.get(lhs) == positions.get(rhs);
        }))
      return b.read(target->updated, target->place);
    isRefused = true;
  }
  return b.read(tensor, place);
}

Value Scalarizer::insert(Code &b, tensor::InsertSliceOp op, Value dest,
                         Values place) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  size_t kept = 0;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes())) {
    if (dropped[dim] || kept++ < place.size())
      continue;
    auto next = [&](Num index, Values carried) {
      place.push_back(index);
      return Values{insert(b, op, carried[0], place)};
    };
    if (isOneInteger(size))
      return next(b.index(0), {dest})[0];
    Value first = b.index(0);
    return b.loop(first, getValueOrCreateConstantIndexOp(b, b.getLoc(), size),
                  1, dest, next)[0];
  }
  target = {op.getDest(), dest, locateInWhole(b, op, place)};
  Value element = getElement(b, op.getSource(), place);
  Values whole = std::exchange(target, std::nullopt)->place;
  return tensor::InsertOp::create(b, element, dest, whole);
}

LogicalResult Scalarizer::run() {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<tensor::InsertSliceOp, tensor::ExtractOp>(op) &&
        !isInParallelRegion(op))
      ops.push_back(op);
  });
  // The last first, since each looks at the ops before it.
  for (Operation *op : llvm::reverse(ops)) {
    Code b(op);
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      read.replaceAllUsesWith(
          getElement(b, read.getTensor(), read.getIndices()));
    else if (auto slice = cast<tensor::InsertSliceOp>(op))
      slice.replaceAllUsesWith(insert(b, slice, slice.getDest(), {}));
  }
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      return op->erase();
    isRefused |=
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) &&
        !isa<tensor::InsertOp, scf::ForOp, scf::IfOp>(op);
  });
  return failure(isRefused);
}

static Value findViewed(Value tensor) {
  while (isTensorView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

static bool isSingle(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return type.hasStaticShape() && type.getNumElements() == 1;
}

/// One integer, such as a position, is worth computing for each of its readers.
static bool isCounter(Operation *op) {
  return isSingle(op->getResult(0)) &&
         getElementTypeOrSelf(op->getResult(0)).isIntOrIndex();
}

bool Scalarizer::canTakeIn(Operation *op) {
  if (op->getBlock() != root->getBlock() || op->getNumResults() != 1 ||
      getSchedule(op))
    return false;
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return op->getNumOperands() <= 2 &&
           llvm::all_of(op->getOperandTypes(), [&](Type part) {
             return cast<ShapedType>(part).getDimSize(concat.getDim()) > 0;
           });
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return matchLongDims(op).has_value();
  auto map = dyn_cast<linalg::GenericOp>(op);
  return isa<tensor::ExtractSliceOp>(op) ||
         (map && map.hasPureTensorSemantics() && isTileBody(*map.getBody()) &&
          map.getIndexingMapsArray().back().isIdentity() &&
          !holdsAny<cf::AssertOp, tensor::ExtractOp>(*op));
}

bool Scalarizer::takeInProducers() {
  constexpr size_t kMaxProducers = 24;
  // The one read of a value that is stored, with each trip at its own element.
  SmallVector<tensor::ExtractOp> reads;
  root->walk([&](tensor::ExtractOp read) {
    auto loops = llvm::make_filter_range(read.getIndices(), [&](Value index) {
      return !getConstantIntValue(index);
    });
    size_t depth = 1;
    for (Operation *op = read->getParentOp(); op != root;
         op = op->getParentOp())
      depth += isa<scf::ForOp>(op);
    DenseSet<Value> distinct(loops.begin(), loops.end());
    if ((distinct.size() == depth || isSingle(read.getTensor())) &&
        !positions.isInScope(read.getTensor()) &&
        llvm::all_of(distinct, [&](Value index) {
          return positions.isInScope(index) &&
                 scf::getForInductionVarOwner(index);
        }))
      reads.push_back(read);
  });
  bool stores = false;
  root->walk([&](tensor::InsertOp store) {
    stores |= llvm::any_of(store.getIndices(),
                           [&](Value index) { return isLoaded(index, root); });
  });
  if (!isScalarCode(root) || !stores)
    return false;

  bool hasChanged = false;
  for (tensor::ExtractOp read : reads) {
    producers.clear();
    SmallVector<Value> candidates = {read.getTensor()};
    while (!candidates.empty() && producers.size() < kMaxProducers)
      if (Operation *op = candidates.pop_back_val().getDefiningOp();
          op && canTakeIn(op) &&
          (isCounter(op) || llvm::all_of(op->getUsers(),
                                         [&](Operation *user) {
                                           return user == read ||
                                                  producers.contains(user);
                                         })) &&
          producers.insert(op))
        llvm::append_range(candidates, op->getOperands());
    // The loop could not update in place what it still reads.
    auto readsTarget = [&](Operation *op) {
      return llvm::any_of(op->getOperands(), [&](Value operand) {
        return findViewed(operand) == findViewed(root.getInitArgs().front());
      });
    };
    if (llvm::any_of(producers, readsTarget))
      continue;
    // Each that is read twice doubles the code above it.
    if (producers.empty() || llvm::count_if(producers, [](Operation *op) {
                               return !op->hasOneUse();
                             }) > 3)
      continue;
    Code b(read);
    read.replaceAllUsesWith(getElement(b, read.getTensor(), read.getIndices()));
    read.erase();
    hasChanged = true;
  }
  return hasChanged;
}

static bool search(Region &region, unsigned depth) {
  bool hasChanged = false;
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && isScatter(loop)) {
      auto copy = cast<scf::ForOp>(OpBuilder(loop).clone(op));
      assertMarkedChecks(copy);
      if (succeeded(Scalarizer(copy).run())) {
        IRRewriter(loop).replaceOp(loop, copy);
        hasChanged = true;
        continue;
      }
      copy.erase();
    } else if (loop && loop.getNumResults() == 1) {
      hasChanged |= Scalarizer(loop).takeInProducers();
    }
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, FunctionOpInterface>(op) &&
        depth < kMaxDepth)
      for (Region &inner : op.getRegions())
        hasChanged |= search(inner, depth + 1);
  }
  return hasChanged;
}

namespace {
struct ScalarizeScatters
    : raddle::impl::ScalarizeScattersBase<ScalarizeScatters> {
  void runOnOperation() override {
    if (search(getOperation().getBodyRegion(), /*depth=*/0))
      simplify(getOperation());
  }
};
} // namespace
