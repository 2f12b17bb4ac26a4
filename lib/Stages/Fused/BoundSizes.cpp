// Bounds the polynomials and the operands that one pad or concat gives a
// kernel.
//
// Their sizes are sums, and a position multiplies those out: a pad of 12
// dynamic dimensions has 4096 terms. Such an op becomes insertions into a new
// tensor, whose sizes the host computes, and which are one term each.
//
// A kernel tries each operand of a concat for each element. So a long one is
// joined in parts, and each part is copied to its place in the result.

#include "UnusualPads.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "raddle/Core/Index/PolyEmitter.h"
#include "raddle/Stages/Fused/Passes.h"
#include "raddle/Stages/Fused/Plan.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_BOUNDSIZES
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The most terms that the number of a tensor's elements may have.
constexpr uint64_t kMaxTerms = 16;
constexpr size_t kMaxJoined = 32;

namespace {
class SizeBounder {
public:
  /// Takes ops in program order.
  void visit(Operation *op);
  /// Sizes knows values by their address, so ops are erased last.
  ~SizeBounder() {
    for (Operation *op : replaced)
      op->erase();
  }

private:
  bool hasManyTerms(Value tensor);
  OpFoldResult emit(ImplicitLocOpBuilder &b, const Poly &size);
  SmallVector<OpFoldResult> emitSizes(ImplicitLocOpBuilder &b, Value tensor);
  Value insert(ImplicitLocOpBuilder &b, Value source, Value dest,
               ArrayRef<OpFoldResult> offsets);
  Value rewrite(tensor::PadOp pad);
  Value rewrite(tensor::ConcatOp concat);
  Value joinPart(tensor::ConcatOp concat, ValueRange inputs);

  IndexSpace space;
  Sizes sizes{space};
  SmallVector<Operation *> replaced;
};
} // namespace

bool SizeBounder::hasManyTerms(Value tensor) {
  auto count = [](ArrayRef<Poly> shape) {
    uint64_t terms = 1;
    for (const Poly &size : shape)
      if (!size.asConstant())
        terms = llvm::SaturatingMultiply<uint64_t>(
            terms, size.getTerms().size() + (size.getConstant() != 0));
    return terms;
  };
  return count(sizes.getOwnShape(tensor)) > kMaxTerms ||
         count(sizes.getShape(tensor)) > kMaxTerms;
}

OpFoldResult SizeBounder::emit(ImplicitLocOpBuilder &b, const Poly &size) {
  if (std::optional<int64_t> known = size.asConstant())
    return b.getIndexAttr(*known);
  return PolyEmitter(b, space, b.getIndexType(),
                     [&](AtomId leaf) { return sizes.emitLeaf(b, leaf); })
      .emit(size);
}

/// A value for each dynamic size of the type. A `tensor.dim` of `tensor` itself
/// would keep that from being fused.
SmallVector<OpFoldResult> SizeBounder::emitSizes(ImplicitLocOpBuilder &b,
                                                 Value tensor) {
  SmallVector<OpFoldResult> all;
  for (auto [dim, size] : llvm::enumerate(sizes.getOwnShape(tensor))) {
    all.push_back(emit(b, size));
    if (size.asConstant() &&
        cast<ShapedType>(tensor.getType()).isDynamicDim(dim))
      all.back() =
          arith::ConstantIndexOp::create(b, size.getConstant()).getResult();
  }
  return all;
}

Value SizeBounder::insert(ImplicitLocOpBuilder &b, Value source, Value dest,
                          ArrayRef<OpFoldResult> offsets) {
  SmallVector<OpFoldResult> ones(offsets.size(), b.getIndexAttr(1));
  Value result = tensor::InsertSliceOp::create(b, source, dest, offsets,
                                               emitSizes(b, source), ones);
  sizes.learn(result.getDefiningOp());
  return result;
}

Value SizeBounder::rewrite(tensor::PadOp pad) {
  ImplicitLocOpBuilder b(pad.getLoc(), pad);
  int64_t rank = pad.getType().getRank();
  Block &body = pad.getRegion().front();
  Value empty = tensor::EmptyOp::create(
      b, pad.getType(), decomposeMixedValues(emitSizes(b, pad)).second);
  // A body may only run in the border.
  if (!body.without_terminator().empty() ||
      body.getTerminator()->getOperand(0).getParentBlock() == &body)
    return generalizePad(pad, emitSizes(b, pad.getSource()), empty);
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange) {
    linalg::YieldOp::create(nested, loc, body.getTerminator()->getOperand(0));
  };
  auto border = linalg::GenericOp::create(
      b, pad.getType(), ValueRange(), empty, b.getMultiDimIdentityMap(rank),
      SmallVector(rank, utils::IteratorType::parallel), buildBody);
  Value padded =
      insert(b, pad.getSource(), border.getResult(0), pad.getMixedLowPad());
  if (pad.getNofold())
    padded.getDefiningOp()->setAttr(kStoredAttr, b.getUnitAttr());
  return padded;
}

Value SizeBounder::joinPart(tensor::ConcatOp concat, ValueRange inputs) {
  if (inputs.size() == 1)
    return inputs.front();
  ImplicitLocOpBuilder b(concat.getLoc(), concat);
  auto part = tensor::ConcatOp::create(
      b,
      tensor::ConcatOp::inferResultType(static_cast<int64_t>(concat.getDim()),
                                        inputs.getTypes()),
      concat.getDim(), inputs);
  if (!hasManyTerms(part))
    return part;
  replaced.push_back(part);
  return rewrite(part);
}

Value SizeBounder::rewrite(tensor::ConcatOp concat) {
  ImplicitLocOpBuilder b(concat.getLoc(), concat);
  SmallVector<Value> parts = concat.getInputs();
  bool isLong = parts.size() > kMaxJoined;
  if (isLong && isDeviceOp(concat)) {
    parts.clear();
    for (ValueRange rest = concat.getInputs(); !rest.empty();) {
      size_t count = std::min(rest.size(), kMaxJoined);
      parts.push_back(joinPart(concat, rest.take_front(count)));
      rest = rest.drop_front(count);
    }
  }
  uint64_t axis = concat.getDim();
  auto toValue = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  };
  SmallVector<Value> starts = {toValue(b.getIndexAttr(0))};
  for (Value part : parts)
    starts.push_back(b.createOrFold<arith::AddIOp>(
        starts.back(), toValue(emit(b, sizes.getOwnShape(part)[axis]))));
  SmallVector<Value> dynamicSizes;
  for (auto [dim, size] : llvm::enumerate(sizes.getOwnShape(parts.front())))
    if (concat.getType().isDynamicDim(dim))
      dynamicSizes.push_back(dim == axis ? starts.back()
                                         : toValue(emit(b, size)));
  Value joined = tensor::EmptyOp::create(b, concat.getType(), dynamicSizes);
  SmallVector<OpFoldResult> offsets(concat.getRank(), b.getIndexAttr(0));
  for (auto [part, start] : llvm::zip(parts, starts)) {
    offsets[axis] = getAsOpFoldResult(start);
    joined = insert(b, part, joined, offsets);
    if (isLong)
      joined.getDefiningOp()->setAttr(kInPlaceAttr, b.getUnitAttr());
  }
  return joined;
}

void SizeBounder::visit(Operation *op) {
  if (isDeviceOp(op) && !isa<tensor::ConcatOp>(op))
    sizes.learn(op);
  Value rewritten;
  if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    if (concat.getInputs().size() > kMaxJoined || hasManyTerms(concat))
      rewritten = rewrite(concat);
  } else if (auto pad = dyn_cast<tensor::PadOp>(op); pad && hasManyTerms(pad)) {
    rewritten = rewrite(pad);
  }
  if (!rewritten)
    return;
  op->getResult(0).replaceAllUsesWith(rewritten);
  replaced.push_back(op);
}

namespace {
struct BoundSizesPass : raddle::impl::BoundSizesBase<BoundSizesPass> {
  void runOnOperation() override {
    for (Operation &function : getOperation().getOps()) {
      SizeBounder bounder;
      function.walk<WalkOrder::PreOrder>([&](Operation *op) {
        bounder.visit(op);
        return staysAsWritten(op) ? WalkResult::skip() : WalkResult::advance();
      });
    }
  }
};
} // namespace
