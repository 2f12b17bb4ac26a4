// Turns a long loop that only reads elements and folds them into scalars into a
// linalg.generic, which all of the device then shares.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CONVERTFOLDINGLOOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Fewer trips are not worth a kernel of their own.
constexpr int64_t kMinTrips = 256;

static bool isScalar(Type type) { return type.isSignlessIntOrFloat(); }

/// Whether `body` computes scalars from elements of outer tensors and memrefs.
static bool onlyReads(Block &body) {
  bool reads = false;
  for (Operation &op : body.without_terminator()) {
    if (isa<memref::LoadOp, tensor::ExtractOp>(op))
      reads = true;
    else if (op.getNumRegions() != 0 || !isMemoryEffectFree(&op) ||
             llvm::any_of(op.getOperandTypes(), llvm::IsaPred<ShapedType>) ||
             llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>))
      return false;
  }
  return reads;
}

/// Whether the order of the trips cannot change what the loop gives. It can
/// change a float sum.
static bool foldsInAnyOrder(scf::ForOp loop) {
  for (auto [carried, yielded] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (!carried.hasOneUse() || !yielded.hasOneUse() ||
        *carried.user_begin() != yielded.getDefiningOp() ||
        !isa<arith::AddIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
             arith::MinUIOp, arith::MaximumFOp, arith::MinimumFOp>(
            yielded.getDefiningOp()))
      return false;
  return loop.getInductionVar().getType().isIndex() && !loop.getUnsignedCmp();
}

namespace {
struct FoldingLoop {
  Operation *op;
  Block *body;
  SmallVector<Value> firsts, ends, steps, starts;
};
} // namespace

static std::optional<FoldingLoop> match(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && foldsInAnyOrder(loop))
    return FoldingLoop{op,
                       loop.getBody(),
                       {loop.getLowerBound()},
                       {loop.getUpperBound()},
                       {loop.getStep()},
                       loop.getInitArgs()};
  auto loop = dyn_cast<scf::ParallelOp>(op);
  if (!loop)
    return std::nullopt;
  return FoldingLoop{op,
                     loop.getBody(),
                     loop.getLowerBound(),
                     loop.getUpperBound(),
                     loop.getStep(),
                     loop.getInitVals()};
}

static bool isShort(const FoldingLoop &loop) {
  double trips = 1;
  for (auto [first, end, step] :
       llvm::zip_equal(loop.firsts, loop.ends, loop.steps)) {
    std::optional<SmallVector<int64_t>> known =
        getConstantIntValues(getAsOpFoldResult({first, end, step}));
    if (!known)
      return false;
    SmallVector<double> own(known->begin(), known->end());
    trips *= std::max(own[1] - own[0], 0.0) / std::max(own[2], 1.0);
  }
  return trips < kMinTrips;
}

static void buildBody(ImplicitLocOpBuilder &b, const FoldingLoop &loop,
                      ValueRange sofar) {
  IRMapping inside;
  for (auto [dim, first, step] : llvm::enumerate(loop.firsts, loop.steps)) {
    Value trip = linalg::IndexOp::create(b, dim);
    trip = b.createOrFold<arith::MulIOp>(trip, step);
    inside.map(loop.body->getArgument(dim),
               b.createOrFold<arith::AddIOp>(trip, first));
  }
  inside.map(loop.body->getArguments().drop_front(loop.firsts.size()), sofar);
  auto copy = [&](Block &block) {
    for (Operation &op : block.without_terminator())
      b.clone(op, inside);
    return llvm::map_to_vector(
        block.getTerminator()->getOperands(),
        [&](Value value) { return inside.lookupOrDefault(value); });
  };
  SmallVector<Value> results = copy(*loop.body);
  for (auto [combiner, earlier, result] :
       llvm::zip(loop.body->getTerminator()->getRegions(), sofar, results)) {
    inside.map(combiner.getArgument(0), earlier);
    inside.map(combiner.getArgument(1), result);
    result = copy(combiner.front()).front();
  }
  linalg::YieldOp::create(b, results);
}

static void convert(const FoldingLoop &loop) {
  ImplicitLocOpBuilder b(loop.op->getLoc(), loop.op);
  SmallVector<OpFoldResult> trips;
  for (auto [first, end, step] :
       llvm::zip_equal(loop.firsts, loop.ends, loop.steps)) {
    Value last = b.createOrFold<arith::MaxSIOp>(end, first);
    trips.push_back(getAsOpFoldResult(b.createOrFold<arith::CeilDivUIOp>(
        b.createOrFold<arith::SubIOp>(last, first), step)));
  }
  // It only gives the loops their extents.
  Value space = tensor::EmptyOp::create(b, trips, b.getI8Type());
  SmallVector<Value> cells = llvm::map_to_vector(loop.starts, [&](Value start) {
    return buildFill(
        b, start,
        tensor::EmptyOp::create(b, ArrayRef<int64_t>(), start.getType()));
  });
  SmallVector<AffineMap> maps(cells.size() + 1,
                              AffineMap::get(trips.size(), 0, b.getContext()));
  maps.front() = b.getMultiDimIdentityMap(trips.size());
  auto generic = linalg::GenericOp::create(
      b, ValueRange(cells).getTypes(), space, cells, maps,
      SmallVector(trips.size(), utils::IteratorType::reduction),
      [&](OpBuilder &nested, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder body(loc, nested);
        buildBody(body, loop, elements.drop_front());
      });
  for (auto [result, cell] :
       llvm::zip_equal(loop.op->getResults(), generic.getResults()))
    result.replaceAllUsesWith(tensor::ExtractOp::create(b, cell, ValueRange()));
  loop.op->erase();
}

namespace {
struct ConvertFoldingLoops
    : raddle::impl::ConvertFoldingLoopsBase<ConvertFoldingLoops> {
  void runOnOperation() override {
    // A loop inside another stays with it, in one kernel.
    getOperation().walk<WalkOrder::PreOrder>([](Operation *op) {
      if (!isa<LoopLikeOpInterface, linalg::LinalgOp, tensor::GenerateOp,
               tensor::PadOp, gpu::LaunchOp>(op))
        return WalkResult::advance();
      std::optional<FoldingLoop> loop = match(op);
      if (loop && op->getNumResults() != 0 &&
          llvm::all_of(op->getResultTypes(), isScalar) &&
          onlyReads(*loop->body) && !isShort(*loop))
        convert(*loop);
      return WalkResult::skip();
    });
  }
};
} // namespace
