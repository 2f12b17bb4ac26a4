#include "BitFields.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

static int64_t getWidth(Value value) {
  return value.getType().getIntOrFloatBitWidth();
}

static BitField keepLow(BitField field, int64_t bits, bool isSigned) {
  field.bits = bits;
  field.isSigned = isSigned;
  return field;
}

static BitField shiftRight(Value source, Value shift, bool isArithmetic) {
  BitField field = BitField::of(source, isArithmetic);
  std::optional<int64_t> distance = getConstantIntValue(shift);
  if (!distance || *distance < 0 || *distance >= field.bits)
    return {source, shift, isArithmetic, 0, getWidth(source)};
  field.first += *distance;
  field.bits -= *distance;
  return field;
}

/// Says nothing of the sign, where the field fills the value.
static std::optional<BitField> lookThrough(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() == 0)
    return std::nullopt;
  Value source = op->getOperand(0);
  if (isa<vector::ToElementsOp>(op)) {
    auto cast = source.getDefiningOp<LLVM::BitcastOp>();
    if (!cast || !cast.getArg().getType().isInteger() ||
        getWidth(cast.getArg()) > 32)
      return std::nullopt;
    return BitField{.word = cast.getArg(),
                    .first = llvm::cast<OpResult>(value).getResultNumber() *
                             getWidth(value),
                    .bits = getWidth(value)};
  }
  if (!source.getType().isInteger() || getWidth(source) > 32)
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<BitField>>(op)
      .Case<arith::ExtUIOp, arith::ExtSIOp, arith::BitcastOp>(
          [&](auto) { return BitField::of(source, isa<arith::ExtSIOp>(op)); })
      .Case([&](arith::TruncIOp) {
        BitField field = BitField::of(source, true);
        return keepLow(field, std::min(field.bits, getWidth(value)),
                       field.isSigned);
      })
      .Case<arith::ShRUIOp, arith::ShRSIOp>([&](auto shift) {
        return shiftRight(source, shift.getRhs(), isa<arith::ShRSIOp>(op));
      })
      .Case([&](arith::AndIOp masked) -> std::optional<BitField> {
        std::optional<int64_t> mask = getConstantIntValue(masked.getRhs());
        if (!mask || *mask <= 0 || !llvm::isMask_64(*mask))
          return std::nullopt;
        BitField field = BitField::of(source, false);
        return keepLow(
            field,
            std::min<int64_t>(field.bits, llvm::countr_one<uint64_t>(*mask)),
            false);
      })
      .Default(std::nullopt);
}

BitField BitField::of(Value value, bool isSigned) {
  int64_t width = getWidth(value);
  std::optional<BitField> field = lookThrough(value);
  if (field && field->bits == width)
    return keepLow(*field, width, isSigned);
  // A negative field's upper bits count, unless the value is signed.
  if (field && (isSigned || !field->isSigned))
    return *field;
  return {.word = value, .bits = width, .isSigned = isSigned};
}

static Interval getRange(int64_t bits, bool isSigned) {
  return isSigned ? Interval{llvm::minIntN(bits), llvm::maxIntN(bits)}
                  : Interval{0, static_cast<int64_t>(llvm::maxUIntN(bits))};
}

static std::optional<Interval> findTermRange(Value value, bool isSigned) {
  constexpr int64_t kLargest = 256;
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant <= kLargest && *constant >= (isSigned ? -kLargest : 0)
               ? std::optional(Interval{*constant, *constant})
               : std::nullopt;
  BitField field = BitField::of(value, isSigned);
  return field.bits <= 8 ? std::optional(getRange(field.bits, field.isSigned))
                         : std::nullopt;
}

std::optional<Interval> raddle::findSmallRange(Value value, bool isSigned) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return findTermRange(value, isSigned);
  std::optional<Interval> lhs = findTermRange(op->getOperand(0), isSigned);
  std::optional<Interval> rhs = findTermRange(op->getOperand(1), isSigned);
  if (!lhs || !rhs)
    return std::nullopt;
  Interval sum = isa<arith::AddIOp>(op)
                     ? Interval{lhs->low + rhs->low, lhs->high + rhs->high}
                     : Interval{lhs->low - rhs->high, lhs->high - rhs->low};
  Interval room = getRange(std::min<int64_t>(getWidth(value), 32), isSigned);
  return sum.low >= room.low && sum.high <= room.high ? std::optional(sum)
                                                      : std::nullopt;
}
