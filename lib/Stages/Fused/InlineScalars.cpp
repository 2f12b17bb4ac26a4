// A tensor that is built from the host's scalars becomes a linalg.generic that
// picks among them. Fusion then makes them parameters of the kernels that read
// the tensor, and nothing is uploaded.
//
// What stays is bufferized to stores, which OutlineDeviceCode.cpp takes.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Stages/Fused/Passes.h"
#include "raddle/Stages/Fused/Plan.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_INLINESCALARS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

/// Each element that is read costs a `select` for each scalar. Up to this many
/// are cheaper than a launch, however often they are read.
constexpr int64_t kMaxTableElements = 32;
/// Rewriting so few elements costs no more than storing one of them.
constexpr int64_t kSmallTensor = 1 << 15;

static bool hasAtMost(Value tensor, int64_t elements) {
  auto type = cast<ShapedType>(tensor.getType());
  return type.hasStaticShape() && type.getNumElements() <= elements;
}

/// The scalars that loops and vector ops compute, or that follow from those.
/// They are on the device already, and are better stored there.
static DenseSet<Value> findDeviceScalars(Operation *root) {
  DenseSet<Value> found;
  root->walk([&](Operation *op) {
    bool isOnDevice =
        isa<LoopLikeOpInterface>(op) ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return isa<VectorType>(operand.getType()) || found.contains(operand);
        });
    if (op->hasTrait<OpTrait::IsTerminator>())
      op = op->getParentOp();
    for (Value result : op->getResults())
      if (isOnDevice && !isa<ShapedType>(result.getType()))
        found.insert(result);
  });
  return found;
}

/// Whether `use` is by tensor work in `block`, as an operand or in its body.
static bool isFusableUse(OpOperand &use, Block *block) {
  Operation *user = block->findAncestorOpInBlock(*use.getOwner());
  return user && isDeviceOp(user);
}

static bool canInline(Operation *op, const DenseSet<Value> &deviceScalars) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  return isTileElement(type.getElementType()) && !type.getEncoding() &&
         llvm::none_of(op->getOperands(), [&](Value operand) {
           return deviceScalars.contains(operand);
         });
}

/// `element` gets the indices, and the element of `init`.
static Value buildMap(
    ImplicitLocOpBuilder &b, Value init,
    function_ref<Value(ImplicitLocOpBuilder &, ValueRange, Value)> element) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange old) {
    ImplicitLocOpBuilder body(loc, nested);
    SmallVector<Value> indices;
    for (int64_t dim = 0; dim < rank; ++dim)
      indices.push_back(linalg::IndexOp::create(body, dim));
    linalg::YieldOp::create(body, element(body, indices, old.front()));
  };
  auto map = linalg::GenericOp::create(
      b, init.getType(), ValueRange(), init, b.getMultiDimIdentityMap(rank),
      SmallVector(rank, utils::IteratorType::parallel), buildBody);
  if (hasAtMost(init, kMaxTableElements))
    map->setAttr(kTableAttr, b.getUnitAttr());
  return map.getResult(0);
}

/// Each bit of `index` halves the options, which lie next to each other.
static void pick(ImplicitLocOpBuilder &b, SmallVector<Value> &options,
                 Value index, size_t count) {
  Value zero = arith::ConstantIndexOp::create(b, 0);
  for (int64_t bit = 1; count > 1; bit *= 2) {
    Value isEven = arith::CmpIOp::create(
        b, CmpIPredicate::eq,
        arith::AndIOp::create(b, index, arith::ConstantIndexOp::create(b, bit)),
        zero);
    SmallVector<Value> kept;
    for (size_t row = 0; row < options.size(); row += count)
      for (size_t even = 0; even < count; even += 2)
        kept.push_back(b.createOrFold<arith::SelectOp>(
            isEven, options[row + even],
            options[row + std::min(even + 1, count - 1)]));
    options = std::move(kept);
    count = (count + 1) / 2;
  }
}

/// The host keeps its own tensor for the elements that it reads.
static void inlineElements(tensor::FromElementsOp op) {
  auto isFusable = [&](OpOperand &use) {
    return isFusableUse(use, op->getBlock());
  };
  if (op.getElements().empty() || op.getElements().size() > kMaxKernelScalars ||
      llvm::none_of(op->getUses(), isFusable))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value table =
      buildMap(b, tensor::EmptyOp::create(b, op.getType(), ValueRange()),
               [&](ImplicitLocOpBuilder &body, ValueRange indices, Value) {
                 SmallVector<Value> options = op.getElements();
                 for (auto [index, size] : llvm::reverse(
                          llvm::zip(indices, op.getType().getShape())))
                   pick(body, options, index, size);
                 return options.front();
               });
  op->replaceUsesWithIf(ValueRange(table), isFusable);
  if (op->use_empty())
    op.erase();
}

/// Whether a pass over all of `dest` costs no more than a store in place.
static bool isRewrittenAnyway(Value dest) {
  if (hasAtMost(dest, kSmallTensor))
    return true;
  if (Operation *producer = dest.getDefiningOp())
    return isDeviceOp(producer) || producer->hasTrait<OpTrait::ConstantLike>();
  auto function =
      dyn_cast<FunctionOpInterface>(dest.getParentBlock()->getParentOp());
  if (!function || !function.isPublic() ||
      !dest.getParentBlock()->isEntryBlock())
    return false;
  auto writable = function.getArgAttrOfType<BoolAttr>(
      cast<BlockArgument>(dest).getArgNumber(), "bufferization.writable");
  return !writable || !writable.getValue();
}

/// `chain` runs from the last insert to the first.
static void inlineInserts(ArrayRef<tensor::InsertOp> chain) {
  tensor::InsertOp first = chain.back();
  tensor::InsertOp last = chain.front();
  auto isFusable = [&](OpOperand &use) {
    return isFusableUse(use, last->getBlock());
  };
  Operation *producer = first.getDest().getDefiningOp();
  bool followsKernel = producer && isDeviceOp(producer) &&
                       producer->getBlock() == last->getBlock();
  if (std::ssize(chain) > kMaxTableElements ||
      !isRewrittenAnyway(first.getDest()) ||
      (!followsKernel && llvm::none_of(last->getUses(), isFusable)))
    return;
  ImplicitLocOpBuilder b(last.getLoc(), last);
  last.replaceAllUsesWith(buildMap(
      b, first.getDest(),
      [&](ImplicitLocOpBuilder &body, ValueRange indices, Value element) {
        for (tensor::InsertOp insert : llvm::reverse(chain)) {
          Value isHere =
              arith::ConstantOp::create(body, body.getBoolAttr(true));
          for (auto [own, wanted] : llvm::zip(indices, insert.getIndices()))
            isHere = body.createOrFold<arith::AndIOp>(
                arith::CmpIOp::create(body, CmpIPredicate::eq, own, wanted),
                isHere);
          element = body.createOrFold<arith::SelectOp>(
              isHere, insert.getScalar(), element);
        }
        return element;
      }));
  for (tensor::InsertOp insert : chain)
    insert.erase();
}

/// The insert that alone reads the result of `op`, if there is one.
static tensor::InsertOp getNextInsert(Operation *op) {
  auto next =
      op->hasOneUse() ? dyn_cast<tensor::InsertOp>(*op->user_begin()) : nullptr;
  return next && next->getBlock() == op->getBlock() ? next : nullptr;
}

namespace {
struct InlineScalarsPass : raddle::impl::InlineScalarsBase<InlineScalarsPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<tensor::FromElementsOp>(op) ||
          (isa<tensor::InsertOp>(op) && !getNextInsert(op)))
        ops.push_back(op);
      return staysAsWritten(op) ? WalkResult::skip() : WalkResult::advance();
    });
    if (ops.empty())
      return markAllAnalysesPreserved();

    // Backward, since each op that is inlined is tensor work for those before.
    DenseSet<Value> deviceScalars = findDeviceScalars(getOperation());
    for (Operation *op : llvm::reverse(ops)) {
      if (auto list = dyn_cast<tensor::FromElementsOp>(op)) {
        if (canInline(op, deviceScalars))
          inlineElements(list);
        continue;
      }
      SmallVector<tensor::InsertOp> chain = {cast<tensor::InsertOp>(op)};
      while (auto before =
                 chain.back().getDest().getDefiningOp<tensor::InsertOp>()) {
        if (!getNextInsert(before))
          break;
        chain.push_back(before);
      }
      if (llvm::all_of(chain, [&](Operation *insert) {
            return canInline(insert, deviceScalars);
          }))
        inlineInserts(chain);
    }
  }
};
} // namespace
