#include "LaneMasks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Analysis/Ranges.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

/// The most ops that are followed for one mask.
constexpr int kMaxMaskOps = 16;

namespace {
struct BoxFinder {
  MaskBox find(Value mask, ArrayRef<int64_t> shape);
  MaskBox find(Value mask) {
    return find(mask, cast<VectorType>(mask.getType()).getShape());
  }
  void cut(MaskBox &box, ValueRange ends);
  Value findEnd(arith::CmpIOp compare);
  bool reshape(MaskBox &box, vector::ShapeCastOp op);
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }

  ImplicitLocOpBuilder &b;
  Ranges &ranges;
  int budget = kMaxMaskOps;
};
} // namespace

/// A mask of rank 0 has one end.
void BoxFinder::cut(MaskBox &box, ValueRange ends) {
  if (box.counts.empty())
    llvm::append_range(box.gates, ends);
  for (auto [count, end] : llvm::zip(box.counts, ends)) {
    if (ranges.provesNonNegative(ranges.get(count) - ranges.get(end)))
      count = end;
    else
      count = b.createOrFold<arith::MinSIOp>(end, count);
  }
}

static Value getSpread(Value vector) {
  auto spread = vector.getDefiningOp<vector::BroadcastOp>();
  return spread && spread.getSourceType().isIndex() ? spread.getSource()
                                                    : nullptr;
}

/// The number of true lanes of `first + step < end`, or else null.
Value BoxFinder::findEnd(arith::CmpIOp compare) {
  Value lanes = compare.getLhs();
  Value first = constant(0);
  if (auto sum = lanes.getDefiningOp<arith::AddIOp>()) {
    bool isFirst = getSpread(sum.getLhs()) != nullptr;
    first = getSpread(sum->getOperand(isFirst ? 0 : 1));
    lanes = sum->getOperand(isFirst ? 1 : 0);
  }
  Value end = getSpread(compare.getRhs());
  APInt known;
  if (!end && matchPattern(compare.getRhs(), m_ConstantInt(&known)))
    end = constant(known.getSExtValue());
  // Neither the sum nor the difference below may wrap.
  if (!first || !end || !lanes.getDefiningOp<vector::StepOp>() ||
      ranges.comesFromMemory(ranges.get(first)) ||
      !ranges.provesNonNegative(ranges.get(first)))
    return nullptr;
  bool isNonNegative = ranges.provesNonNegative(ranges.get(end));
  if (compare.getPredicate() != arith::CmpIPredicate::slt &&
      !(compare.getPredicate() == arith::CmpIPredicate::ult && isNonNegative))
    return nullptr;
  if (!isNonNegative)
    end = b.createOrFold<arith::MaxSIOp>(end, constant(0));
  return b.createOrFold<arith::SubIOp>(end, first);
}

/// Follows a cast that only adds or drops dimensions of size 1.
bool BoxFinder::reshape(MaskBox &box, vector::ShapeCastOp op) {
  auto isLong = [](int64_t size) { return size != 1; };
  ArrayRef<int64_t> from = op.getSourceVectorType().getShape();
  ArrayRef<int64_t> to = op.getResultVectorType().getShape();
  if (llvm::filter_to_vector(from, isLong) !=
      llvm::filter_to_vector(to, isLong))
    return false;
  MaskBox source = find(op.getSource());
  box.gates = source.gates;
  SmallVector<Value> kept;
  for (auto [size, count] : llvm::zip_equal(from, source.counts))
    (isLong(size) ? kept : box.gates).push_back(count);
  const Value *next = kept.begin();
  for (auto [size, count] : llvm::zip_equal(to, box.counts))
    if (isLong(size))
      count = *next++;
  return source.isExact;
}

MaskBox BoxFinder::find(Value mask, ArrayRef<int64_t> shape) {
  auto constants = [&](ArrayRef<int64_t> values) {
    return llvm::map_to_vector(values, [&](int64_t n) { return constant(n); });
  };
  MaskBox box{constants(shape)};
  if (!mask || matchPattern(mask, m_One()))
    return box;
  if (matchPattern(mask, m_Zero()))
    return {box.counts, {constant(0)}};
  if (!mask.getDefiningOp() || --budget < 0)
    return {box.counts, {}, /*isExact=*/false};

  box.isExact =
      TypeSwitch<Operation *, bool>(mask.getDefiningOp())
          .Case([&](vector::CreateMaskOp op) {
            cut(box, op.getOperands());
            return true;
          })
          .Case([&](vector::ConstantMaskOp op) {
            cut(box, constants(op.getMaskDimSizes()));
            return true;
          })
          .Case([&](arith::AndIOp op) {
            box = find(op.getLhs());
            MaskBox other = find(op.getRhs());
            cut(box, other.counts);
            box.gates.append(other.gates);
            return box.isExact && other.isExact;
          })
          .Case([&](arith::CmpIOp op) {
            Value end = findEnd(op);
            if (end)
              cut(box, end);
            return end != nullptr;
          })
          .Case([&](vector::TransposeOp op) {
            box = find(op.getVector());
            applyPermutationToVector(box.counts, op.getPermutation());
            return box.isExact;
          })
          .Case([&](vector::ShapeCastOp op) { return reshape(box, op); })
          .Case([&](vector::ExtractOp op) {
            if (!llvm::all_of(op.getStaticPosition(),
                              [](int64_t at) { return at >= 0; }))
              return false;
            box = find(op.getSource());
            for (int64_t at : op.getStaticPosition()) {
              Value count = box.counts.front();
              if (at != 0)
                count = b.createOrFold<arith::SubIOp>(
                    b.createOrFold<arith::MaxSIOp>(count, constant(0)),
                    constant(at));
              box.gates.push_back(count);
              box.counts.erase(box.counts.begin());
            }
            return box.isExact;
          })
          .Default(false);
  return box;
}

MaskBox raddle::findBox(ImplicitLocOpBuilder &b, Value mask,
                        ArrayRef<int64_t> shape, Ranges &ranges) {
  return BoxFinder{b, ranges}.find(mask, shape);
}
