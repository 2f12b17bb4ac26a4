// A model may join a sink to attention's logits as one more column, and slice
// it off after the softmax. The ops between are done on each part instead, and
// a reduction of the keys starts from that of the sink.

#include "Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"
#include "raddle/Stages/Fused/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SPLITSINKS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How many ops a search looks at.
constexpr size_t kMaxOps = 32;

/// The loop along a dimension of an operand, if the op can run on parts of it.
static std::optional<unsigned> findLoop(GenericOp op, OpOperand &operand,
                                        unsigned dim) {
  if (!isDeviceOp(op) || !isMemoryEffectFree(op) || op->getNumResults() != 1 ||
      getSchedule(op) ||
      llvm::any_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return !map.dropZeroResults().isProjectedPermutation();
      }))
    return std::nullopt;
  auto loop = dyn_cast<AffineDimExpr>(
      op.getMatchingIndexingMap(&operand).getResult(dim));
  if (!loop || llvm::any_of(op.getBody()->getOps<linalg::IndexOp>(),
                            [&](linalg::IndexOp index) {
                              return index.getDim() == loop.getPosition();
                            }))
    return std::nullopt;
  return loop.getPosition();
}

static bool comesFromProduct(Value logits) {
  SetVector<Value> values;
  values.insert(logits);
  for (size_t next = 0; next < std::min(values.size(), kMaxOps); ++next) {
    Operation *op = values[next].getDefiningOp();
    auto generic = dyn_cast_if_present<GenericOp>(op);
    if (generic && generic.getNumReductionLoops() != 0 &&
        generic.getNumDpsInputs() > 1)
      return true;
    if (generic || (op && isReshape(op)))
      values.insert_range(op->getOperands());
  }
  return false;
}

namespace {
class Splitter {
public:
  Splitter(tensor::ConcatOp concat, unsigned sink)
      : concat(concat), sink(sink), b(concat.getLoc(), concat) {}
  /// Whether all that follows from the join is reduced, or sliced back.
  bool plan();
  void apply();

private:
  bool takesKeys(tensor::ExtractSliceOp slice, unsigned dim);
  Value getPart(Value value, unsigned dim, unsigned part);
  Operation *cloneOnPart(GenericOp op, unsigned loop, unsigned part);

  tensor::ConcatOp concat;
  /// The number of that input.
  unsigned sink;
  ImplicitLocOpBuilder b;
  /// Each op that follows, with its loop or dimension along the keys.
  llvm::MapVector<Operation *, unsigned> followers;
  std::map<std::tuple<const void *, unsigned, unsigned>, Value> parts;
};
} // namespace

bool Splitter::takesKeys(tensor::ExtractSliceOp slice, unsigned dim) {
  IndexSpace space;
  Sizes sizes(space);
  // The ops around the join say which dynamic sizes are equal.
  Operation *op =
      slice.getType().hasStaticShape() ? nullptr : slice->getPrevNode();
  SmallVector<Operation *> before;
  for (; op && before.size() < 8 * kMaxOps; op = op->getPrevNode())
    before.push_back(op);
  for (Operation *earlier : llvm::reverse(before))
    if (isDeviceOp(earlier))
      sizes.learn(earlier);
  Index wanted = sizes.getShape(slice.getSource());
  wanted[dim] = wanted[dim] - 1;
  Index shape = sizes.getShape(slice);
  // The keys' length may be spelt as that of the logits.
  if (shape.size() == wanted.size() &&
      shape[dim] ==
          sizes.getShape(concat.getInputs()[1 - sink])[concat.getDim()])
    wanted[dim] = shape[dim];
  return slice.hasUnitStride() && shape == wanted &&
         llvm::all_of(llvm::enumerate(slice.getStaticOffsets()), [&](auto at) {
           return at.value() == (at.index() == dim && sink == 0);
         });
}

bool Splitter::plan() {
  SmallVector<std::pair<Value, unsigned>> wide = {{concat, concat.getDim()}};
  bool reduces = false;
  for (size_t next = 0; next < wide.size(); ++next) {
    auto [value, dim] = wide[next];
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto op = dyn_cast<GenericOp>(user);
      auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
      std::optional<unsigned> loop = op ? findLoop(op, use, dim) : std::nullopt;
      if (slice && takesKeys(slice, dim))
        loop = dim;
      if (!loop || user->getBlock() != concat->getBlock() ||
          followers.size() == kMaxOps)
        return false;
      auto [known, isNew] = followers.try_emplace(user, *loop);
      if (known->second != *loop)
        return false;
      if (!op || !isNew)
        continue;
      std::optional<unsigned> own =
          findDim(op, *op.getDpsInitOperand(0), *loop);
      if (LoopNest::classify(op).kind !=
          (own ? LoopNest::Elementwise : LoopNest::Reduction))
        return false;
      reduces |= !own;
      if (own)
        wide.emplace_back(op.getResult(0), *own);
    }
  }
  return reduces && llvm::any_of(llvm::make_first_range(followers),
                                 llvm::IsaPred<tensor::ExtractSliceOp>);
}

Operation *Splitter::cloneOnPart(GenericOp op, unsigned loop, unsigned part) {
  auto operands =
      llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
        std::optional<unsigned> dim = findDim(op, operand, loop);
        return dim ? getPart(operand.get(), *dim, part) : operand.get();
      });
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(operands.back().getType());
  return copy;
}

Value Splitter::getPart(Value value, unsigned dim, unsigned part) {
  Value input = concat.getInputs()[part];
  if (value == concat)
    return input;
  Value &known = parts[{value.getAsOpaquePointer(), dim, part}];
  if (known)
    return known;
  // What follows from the join, or broadcasts a statistic.
  if (auto op = value.getDefiningOp<GenericOp>();
      op && (followers.contains(op) ||
             (op.getNumReductionLoops() == 0 && parts.size() < 4 * kMaxOps &&
              op.getBody()->without_terminator().empty())))
    if (std::optional<unsigned> loop =
            findLoop(op, *op.getDpsInitOperand(0), dim))
      return known = cloneOnPart(op, *loop, part)->getResult(0);

  auto type = cast<RankedTensorType>(value.getType());
  auto empty = value.getDefiningOp<tensor::EmptyOp>();
  SmallVector<OpFoldResult> sizes =
      empty ? empty.getMixedSizes()
            : tensor::getMixedSizes(b, b.getLoc(), value);
  // A size of the logits themselves would be another reader of them.
  OpFoldResult keys = sizes[dim];
  if (auto whole = dyn_cast<Value>(keys))
    keys = b.createOrFold<arith::SubIOp>(whole,
                                         arith::ConstantIndexOp::create(b, 1));
  else
    keys = b.getIndexAttr(*getConstantIntValue(keys) - 1);
  int64_t length =
      cast<ShapedType>(input.getType()).getDimSize(concat.getDim());
  sizes[dim] = ShapedType::isStatic(length) ? b.getIndexAttr(length) : keys;
  if (empty)
    return known = tensor::EmptyOp::create(b, sizes, type.getElementType());
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  if (part == 1)
    offsets[dim] = sink == 0 ? b.getIndexAttr(1) : keys;
  return known = tensor::ExtractSliceOp::create(
             b, value, offsets, sizes,
             SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
}

void Splitter::apply() {
  auto ordered = llvm::to_vector(followers);
  llvm::sort(ordered, [](const auto &x, const auto &y) {
    return x.first->isBeforeInBlock(y.first);
  });
  SetVector<Operation *> unused;
  for (auto [user, loop] : ordered) {
    b.setInsertionPoint(user);
    Value result = user->getResult(0);
    auto op = dyn_cast<GenericOp>(user);
    if (op && findDim(op, *op.getDpsInitOperand(0), loop))
      continue;
    Value own;
    if (op) {
      op.getDpsInitOperand(0)->set(cloneOnPart(op, loop, sink)->getResult(0));
      own = cloneOnPart(op, loop, 1 - sink)->getResult(0);
    } else {
      own = getPart(user->getOperand(0), loop, 1 - sink);
    }
    result.replaceAllUsesWith(
        b.createOrFold<tensor::CastOp>(result.getType(), own));
    unused.insert(user);
  }
  while (!unused.empty()) {
    Operation *op = unused.pop_back_val();
    if (!op || !isOpTriviallyDead(op) ||
        (isa<tensor::ConcatOp>(op) && op != concat))
      continue;
    for (Value operand : op->getOperands())
      unused.insert(operand.getDefiningOp());
    op->erase();
  }
}

namespace {
struct SplitSinks : raddle::impl::SplitSinksBase<SplitSinks> {
  void runOnOperation() override {
    SmallVector<tensor::ConcatOp> concats;
    getOperation()->walk([&](tensor::ConcatOp op) {
      if (op.getInputs().size() == 2 && isDeviceOp(op))
        concats.push_back(op);
    });
    for (tensor::ConcatOp concat : concats) {
      auto isOneColumn = [&](unsigned input) {
        return cast<ShapedType>(concat.getInputs()[input].getType())
                   .getDimSize(concat.getDim()) == 1;
      };
      unsigned sink = isOneColumn(1);
      if (Splitter splitter(concat, sink);
          isOneColumn(sink) && comesFromProduct(concat.getInputs()[1 - sink]) &&
          splitter.plan())
        splitter.apply();
    }
  }
};
} // namespace
