// Tiles have no branches, so an scf.if would send its linalg op down the plain
// route, where nothing fuses. A chain that picks among tensors by position is a
// concat. Any other branch is if-converted: both sides run, with a harmless
// index or divisor where they are off, and a select joins them.

#include "Generics.h"
#include "Positions.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Sparse/Format.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FLATTENBRANCHES
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// With more, running every side costs more than tiles save.
constexpr int64_t kMaxSpeculatedOps = 256;

//===----------------------------------------------------------------------===//
// Concats
//===----------------------------------------------------------------------===//

namespace {
/// The element at `place` of `pieces`, joined along `dim`.
struct Concat {
  Values pieces;
  Index place;
  int64_t dim = 0;
};
} // namespace

static std::optional<Concat> matchConcat(scf::IfOp root, Positions &positions) {
  auto test = root.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || !test.getLhs().getDefiningOp<linalg::IndexOp>() ||
      root.getNumResults() != 1 || !isMemoryEffectFree(root))
    return std::nullopt;
  Poly counter = positions.get(test.getLhs());
  Concat concat;
  Poly offset;
  auto addPiece = [&](Value element) {
    auto read = element.getDefiningOp<tensor::ExtractOp>();
    if (!read || !getChecks(read).empty() ||
        positions.isInScope(read.getTensor()) ||
        read.getTensor().getType().getEncoding())
      return false;
    Index place = llvm::map_to_vector<4>(
        read.getIndices(), [&](Value index) { return positions.get(index); });
    if (concat.pieces.empty()) {
      concat.place = place;
      concat.dim = llvm::find(place, counter) - place.begin();
    }
    concat.pieces.push_back(read.getTensor());
    if (place.size() != concat.place.size() || concat.dim == std::ssize(place))
      return false;
    place[concat.dim] = place[concat.dim] + offset;
    offset = offset + positions.getSize(read.getTensor(), concat.dim);
    return place == concat.place &&
           llvm::all_of(llvm::seq(std::ssize(place)), [&](int64_t dim) {
             return (positions.space.getTags(place[dim]) &
                     Positions::kOpaque) == 0 &&
                    (dim == concat.dim ||
                     positions.getSize(read.getTensor(), dim) ==
                         positions.getSize(concat.pieces.front(), dim));
           });
  };
  Value rest = root.getResult(0);
  while (auto branch = rest.getDefiningOp<scf::IfOp>()) {
    test = branch.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || branch.getNumResults() != 1 ||
        (test.getPredicate() != arith::CmpIPredicate::ult &&
         test.getPredicate() != arith::CmpIPredicate::slt) ||
        positions.get(test.getLhs()) != counter ||
        !addPiece(branch.thenYield().getOperand(0)) ||
        positions.get(test.getRhs()) != offset)
      return std::nullopt;
    rest = branch.elseYield().getOperand(0);
  }
  return addPiece(rest) ? std::optional(concat) : std::nullopt;
}

static void raiseConcats(linalg::GenericOp op) {
  Positions positions(op);
  Positions::Counters counters;
  Index loops;
  auto top = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBody());
  for (auto [loop, count] : llvm::enumerate(getStaticTripCounts(op))) {
    Poly counter = positions.addCounter();
    loops.push_back(count == 1 ? 0 : counter);
    counters[*counter.asAtom()] = linalg::IndexOp::create(top, loop);
  }
  for (auto index : op.getBody()->getOps<linalg::IndexOp>())
    positions.bind(index, loops[index.getDim()]);

  for (auto branch : llvm::to_vector(op.getBody()->getOps<scf::IfOp>())) {
    std::optional<Concat> concat = matchConcat(branch, positions);
    if (!concat)
      continue;
    ImplicitLocOpBuilder host(branch.getLoc(), op);
    Value joined = tensor::ConcatOp::create(host, concat->dim, concat->pieces);
    ImplicitLocOpBuilder b(branch.getLoc(), branch);
    Value element = tensor::ExtractOp::create(
        b, joined, llvm::map_to_vector(concat->place, [&](const Poly &place) {
          return positions.emit(b, place, counters);
        }));
    branch.getResult(0).replaceAllUsesWith(element);

    // An op that does nothing else is the concat.
    OpOperand *init = op.getDpsInitOperand(0);
    if (op.getBody()->getTerminator()->getOperand(0) != element ||
        concat->place != loops || !op.getMatchingIndexingMap(init).isIdentity())
      continue;
    Index sizes;
    for (int64_t dim : llvm::seq(std::ssize(loops)))
      sizes.push_back(positions.getSize(init->get(), dim) -
                      positions.getSize(concat->pieces.front(), dim));
    for (Value piece : llvm::drop_begin(concat->pieces))
      sizes[concat->dim] =
          sizes[concat->dim] - positions.getSize(piece, concat->dim);
    if (llvm::all_of(sizes, [](const Poly &gap) { return gap == 0; }))
      op.getResult(0).replaceAllUsesWith(
          castTensor(host, joined, op.getType(0)));
  }
  for (auto branch : llvm::to_vector(op.getBody()->getOps<scf::IfOp>()))
    if (isOpTriviallyDead(branch))
      branch.erase();
}

//===----------------------------------------------------------------------===//
// If-conversion
//===----------------------------------------------------------------------===//

static bool canFlatten(linalg::GenericOp op) {
  // It would stay on the plain route, where a branch is cheaper.
  if (op.getNumReductionLoops() != 0)
    for (Value accumulator : op.getRegionOutputArgs())
      if (accumulator.isUsedOutsideOfBlock(op.getBody()))
        return false;
  int64_t speculated = 0;
  return !op.getBody()
              ->walk([&](Operation *own) {
                speculated += own->getParentOp() != op;
                auto read = dyn_cast<tensor::ExtractOp>(own);
                bool isKnown =
                    read ? !read.getTensor().getType().getEncoding()
                         : isa<scf::IfOp, scf::YieldOp, cf::AssertOp,
                               linalg::IndexOp, linalg::YieldOp>(own) ||
                               llvm::is_contained(
                                   {"arith", "math"},
                                   own->getName().getDialectNamespace());
                return WalkResult(success(
                    isKnown && speculated <= kMaxSpeculatedOps &&
                    llvm::all_of(own->getResultTypes(), isTileElement)));
              })
              .wasInterrupted();
}

/// A tensor that may be empty gets a border, so that it has a first element.
static Value padUnlessFilled(linalg::GenericOp op, Value tensor) {
  Code b(op);
  SmallVector<OpFoldResult> low, high;
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape()) {
    low.push_back(b.getIndexAttr(0));
    high.push_back(b.getIndexAttr(size <= 0));
  }
  if (low == high)
    return tensor;
  return tensor::PadOp::create(b, Type(), tensor, low, high,
                               b.zero(getElementTypeOrSelf(tensor)));
}

/// `isOn` is null for a branch in the body itself.
static void flatten(linalg::GenericOp op, scf::IfOp branch, Value isOn) {
  Code b(branch);
  Num condition = b.of(branch.getCondition());
  for (Region &side : branch->getRegions()) {
    if (side.empty())
      continue;
    Num runs = side.getRegionNumber() == 0 ? condition : !condition;
    // Unlike `and` and `or`, a select hides the poison of a side that is off.
    runs = isOn ? choose(b.of(isOn), runs, b.truth(false)) : runs;
    auto unlessOff = [&](OpOperand &use, int64_t harmless) {
      Attribute other = b.getIntegerAttr(use.get().getType(), harmless);
      use.set(choose(runs, use.get(),
                     arith::ConstantOp::create(b, cast<TypedAttr>(other))));
    };
    for (Operation &own :
         llvm::make_early_inc_range(side.front().without_terminator())) {
      if (auto read = dyn_cast<tensor::ExtractOp>(own)) {
        for (OpOperand &index : read.getIndicesMutable())
          unlessOff(index, 0);
        read.getTensorMutable().assign(padUnlessFilled(op, read.getTensor()));
      } else if (isa<cf::AssertOp>(own)) {
        own.setOperand(0, choose(runs, own.getOperand(0), b.truth(true)));
      } else if (isIntegerDivision(&own) && !canSpeculate(&own)) {
        unlessOff(own.getOpOperand(1), 1);
      }
      own.moveBefore(branch);
      if (auto inner = dyn_cast<scf::IfOp>(own))
        flatten(op, inner, runs);
    }
  }
  for (OpResult result : branch.getResults()) {
    unsigned number = result.getResultNumber();
    result.replaceAllUsesWith(choose(condition,
                                     branch.thenYield().getOperand(number),
                                     branch.elseYield().getOperand(number)));
  }
  branch.erase();
}

namespace {
struct FlattenBranches : raddle::impl::FlattenBranchesBase<FlattenBranches> {
  void runOnOperation() override {
    SmallVector<linalg::GenericOp> ops;
    getOperation().walk([&](linalg::GenericOp op) {
      if (!op.getBody()->getOps<scf::IfOp>().empty() &&
          op.hasPureTensorSemantics() && op.getNumResults() != 0 &&
          !isInParallelRegion(op) && !touchesSparse(op) && !isOnPlainRoute(op))
        ops.push_back(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();
    for (linalg::GenericOp op : ops) {
      raiseConcats(op);
      if (canFlatten(op))
        for (auto branch : llvm::to_vector(op.getBody()->getOps<scf::IfOp>()))
          flatten(op, branch, nullptr);
    }
    simplify(getOperation());
  }
};
} // namespace
