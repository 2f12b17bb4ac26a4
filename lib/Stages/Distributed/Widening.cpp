#include "Widening.h"

#include "BitFields.h"
#include "Words.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct Pair {
  Value low, high;

  /// Null unless both come from the same kind of op, on the same type.
  Operation *getOp() const {
    Operation *first = low.getDefiningOp();
    Operation *second = high.getDefiningOp();
    return first && second && first->getName() == second->getName() &&
                   llvm::equal(first->getOperandTypes(),
                               second->getOperandTypes())
               ? first
               : nullptr;
  }
  Pair getOperand(unsigned number) const {
    return {low.getDefiningOp()->getOperand(number),
            high.getDefiningOp()->getOperand(number)};
  }
};

/// Two floats, each `bias` more than an integer.
struct Biased {
  Value word;
  int64_t bias;
};

/// What gives a word gives null where it has no way.
class Pairing {
public:
  Pairing(Thread &thread, const Chip &chip, FloatType type)
      : thread(thread), b(thread.b), chip(chip), type(type),
        fractionBits(type.getFPMantissaWidth() - 1), i32(b.getI32Type()) {}
  /// Of two values of the type. It always has a way.
  Value pack(Pair pair);

private:
  Value round(Pair pair);
  bool isExact(Value wide) const;
  Value convert(Pair integers, bool isSigned);
  std::optional<Biased> spread(Pair integers, bool isSigned);
  Value widenF8(Pair pair);
  /// Each half has its field's lowest byte twice.
  Value gather(const BitField &low, const BitField &high);

  Value getI32(int64_t value) {
    return thread.getConstant(static_cast<int32_t>(value), i32);
  }
  Value twice(int64_t bits) { return getI32(bits * 0x10001); }
  /// Rounded to the type.
  int64_t getBits(double value) const;
  Value splat(double value) { return twice(getBits(value)); }
  Value permute(Value low, Value high, Value selector);
  Value maskAndFlip(Value word, int64_t mask, int64_t flipped);
  Value fma(Value x, Value y, Value z);
  Value add(Value x, double y) {
    return y == 0 ? x : fma(x, splat(1), splat(y));
  }

  Thread &thread;
  ImplicitLocOpBuilder &b;
  const Chip &chip;
  FloatType type;
  int64_t fractionBits;
  Type i32;
  DenseMap<std::pair<Value, Value>, Value> packed;
};
} // namespace

int64_t Pairing::getBits(double value) const {
  return static_cast<int64_t>(cast<FloatAttr>(b.getFloatAttr(type, value))
                                  .getValue()
                                  .bitcastToAPInt()
                                  .getZExtValue());
}

Value Pairing::permute(Value low, Value high, Value selector) {
  return LLVM::CallIntrinsicOp::create(b, i32,
                                       b.getStringAttr("llvm.nvvm.prmt"),
                                       ValueRange{low, high, selector})
      .getResults();
}

/// ptxas would make two instructions of an `and` and an `xor` with constants.
Value Pairing::maskAndFlip(Value word, int64_t mask, int64_t flipped) {
  InlinePTX ptx(b);
  std::string result = ptx.addResult(i32);
  return ptx.emitPure(llvm::formatv("lop3.b32 {0}, {1}, {2}, {3}, 0x6a", result,
                                    ptx.add(word), mask * 0x10001,
                                    flipped * 0x10001));
}

/// Also for sums and products: sm_80 has only this for `bf16`.
Value Pairing::fma(Value x, Value y, Value z) {
  InlinePTX ptx(b);
  std::string operands = ptx.addResult(i32);
  for (Value word : {x, y, z})
    operands += ", " + ptx.add(word);
  return ptx.emitPure((type.isF16() ? "fma.rn.f16x2 " : "fma.rn.bf16x2 ") +
                      operands);
}

/// A shift by whole bytes is part of the permutation. LLVM folds the rest.
Value Pairing::gather(const BitField &low, const BitField &high) {
  SmallVector<Value, 2> words;
  Value selector = getI32(0x4400);
  for (auto [field, places] : {std::pair{low, 0x11}, {high, 0x1100}}) {
    auto extend = [&](Value value, bool isSigned) -> Value {
      value = toStorage(b, value);
      if (value.getType() == i32)
        return value;
      if (isSigned)
        return arith::ExtSIOp::create(b, i32, value);
      return arith::ExtUIOp::create(b, i32, value);
    };
    Value word = extend(field.word, field.isArithmetic);
    auto shiftBy = [&](Value distance) {
      word = field.isArithmetic
                 ? b.createOrFold<arith::ShRSIOp>(word, distance)
                 : b.createOrFold<arith::ShRUIOp>(word, distance);
    };
    Value shift = getI32(field.first);
    if (field.shift && field.first == 0)
      shift = extend(field.shift, false);
    else if (field.shift)
      shiftBy(extend(field.shift, false));
    shiftBy(b.createOrFold<arith::AndIOp>(shift, getI32(7)));
    words.push_back(word);
    Value byte = b.createOrFold<arith::ShRUIOp>(shift, getI32(3));
    selector = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(byte, getI32(places)), selector);
  }
  return permute(words[0], words[1], selector);
}

/// An integer in the fraction of 2^p makes 2^p plus that integer.
std::optional<Biased> Pairing::spread(Pair integers, bool isSigned) {
  BitField low = BitField::of(integers.low, isSigned);
  BitField high = BitField::of(integers.high, isSigned);
  if (low.bits > 8 || low.bits != high.bits || low.isSigned != high.isSigned)
    return std::nullopt;
  Value word = gather(low, high);
  int64_t power = int64_t{1} << fractionBits;
  int64_t magic = getBits(static_cast<double>(power));
  int64_t top = int64_t{1} << (low.bits - 1);
  if (low.bits <= fractionBits) {
    int64_t sign = low.isSigned ? top : 0;
    return Biased{maskAndFlip(word, 2 * top - 1, magic | sign), power + sign};
  }
  // The eighth bit of a `bf16` doubles it, and is subtracted from the others.
  Value rest = maskAndFlip(word, top - 1, magic);
  Value last = maskAndFlip(word, top, magic | (low.isSigned ? 0 : top));
  return Biased{fma(last, splat(-1), rest), low.isSigned ? 0 : -top};
}

/// Only the last step can round, as the conversion itself would.
Value Pairing::convert(Pair integers, bool isSigned) {
  Operation *op = integers.getOp();
  if (isa_and_present<arith::ExtSIOp>(op) && isSigned)
    return convert(integers.getOperand(0), true);
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op) ||
      !findSmallRange(integers.low, isSigned) ||
      !findSmallRange(integers.high, isSigned)) {
    std::optional<Biased> own = spread(integers, isSigned);
    return own ? add(own->word, static_cast<double>(-own->bias)) : Value();
  }
  std::optional<Biased> lhs = spread(integers.getOperand(0), isSigned);
  if (!lhs)
    return {};
  int64_t sign = isa<arith::AddIOp>(op) ? 1 : -1;
  Pair other = integers.getOperand(1);
  auto unbias = [&](const Biased &x) {
    return add(x.word, static_cast<double>(-x.bias));
  };
  if (std::optional<int64_t> constant = getConstantIntValue(other.low);
      constant && constant == getConstantIntValue(other.high)) {
    int64_t addend = sign * *constant - lhs->bias;
    return std::abs(addend) <= 2 << fractionBits
               ? add(lhs->word, static_cast<double>(addend))
               : add(unbias(*lhs), static_cast<double>(sign * *constant));
  }
  std::optional<Biased> rhs = spread(other, isSigned);
  if (!rhs)
    return {};
  if (sign < 0 && lhs->bias == rhs->bias)
    return fma(rhs->word, splat(-1), lhs->word);
  return fma(unbias(*rhs), splat(static_cast<double>(sign)), unbias(*lhs));
}

/// With the fractions lined up only the bias is wrong, for subnormals too.
Value Pairing::widenF8(Pair pair) {
  auto from = cast<FloatType>(pair.low.getType());
  bool isE5M2 = isa<Float8E5M2Type>(from);
  Value word =
      gather(BitField::of(pair.low, false), BitField::of(pair.high, false));
  if (isE5M2 && type.isF16())
    return arith::AndIOp::create(b, word, twice(0xff00));
  if (type.isF16() && chip.capability >= 90) {
    Value bytes = arith::TruncIOp::create(b, b.getI16Type(),
                                          permute(word, word, getI32(0x20)));
    InlinePTX ptx(b);
    std::string result = ptx.addResult(i32);
    return ptx.emitPure("cvt.rn.f16x2.e4m3x2 " + result + ", " +
                        ptx.add(bytes));
  }
  Value magnitude = arith::AndIOp::create(b, word, twice(0x7f00));
  // Infinities and NaNs carry into the sign, which then fills its half.
  Value carried =
      arith::AddIOp::create(b, magnitude, twice(isE5M2 ? 0x400 : 0x100));
  Value special = arith::AndIOp::create(
      b, permute(carried, carried, getI32(0xbb99)), twice(getBits(HUGE_VAL)));
  int64_t distance = 7 + from.getFPMantissaWidth() - fractionBits;
  Value bits = arith::OrIOp::create(
      b,
      arith::OrIOp::create(
          b, arith::ShRUIOp::create(b, magnitude, getI32(distance)), special),
      arith::AndIOp::create(b, word, twice(0x8000)));
  return fma(
      bits,
      splat(std::ldexp(
          1.0, APFloat::semanticsMinExponent(from.getFloatSemantics()) -
                   APFloat::semanticsMinExponent(type.getFloatSemantics()))),
      splat(-0.0));
}

/// Of a float that was an integer.
static std::optional<Interval> findRange(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op))
    return findSmallRange(op->getOperand(0), isa<arith::SIToFPOp>(op));
  if (APFloat constant(0.0F);
      matchPattern(value, m_ConstantFloat(&constant)) && constant.isInteger() &&
      std::abs(constant.convertToDouble()) <= INT16_MAX) {
    auto integer = static_cast<int64_t>(constant.convertToDouble());
    return Interval{integer, integer};
  }
  if (!isa_and_present<arith::SubFOp>(op))
    return std::nullopt;
  std::optional<Interval> lhs = findRange(op->getOperand(0));
  std::optional<Interval> rhs =
      lhs ? findRange(op->getOperand(1)) : std::nullopt;
  return rhs ? std::optional(
                   Interval{lhs->low - rhs->high, lhs->high - rhs->low})
             : std::nullopt;
}

/// Whether the type holds an `f32` value.
bool Pairing::isExact(Value wide) const {
  if (auto extended = wide.getDefiningOp<arith::ExtFOp>())
    return extended.getIn().getType() == type ||
           isF8(extended.getIn().getType());
  std::optional<Interval> range = findRange(wide);
  return range && std::max(-range->low, range->high) <= 2 << fractionBits;
}

/// Values of the type, or `f32` ones rounded to it. An `f32` has enough bits
/// that rounding a sum or a product twice changes nothing.
Value Pairing::round(Pair pair) {
  Operation *op = pair.getOp();
  if (!op || op->getNumOperands() == 0)
    return {};
  Pair first = pair.getOperand(0);
  bool isWide = pair.low.getType() != type;
  if (auto narrowed = dyn_cast<arith::TruncFOp>(op))
    return !isWide && first.low.getType().isF32() &&
                   !narrowed.getRoundingmode() &&
                   !pair.high.getDefiningOp<arith::TruncFOp>().getRoundingmode()
               ? round(first)
               : Value();
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return convert(first, isa<arith::SIToFPOp>(op));
  if (isa<arith::ExtFOp>(op) && first.low.getType() == type)
    return pack(first);
  if (isa<arith::ExtFOp>(op))
    return isF8(first.low.getType()) ? widenF8(first) : Value();
  if (isa<arith::SelectOp>(op) && !isWide) {
    SmallVector<Value> chosen = unpackWords(b, pack(pair.getOperand(1)), type);
    Pair other = pair.getOperand(2);
    Value low = arith::SelectOp::create(b, first.low, chosen[0], other.low);
    return packWords(b, {low, arith::SelectOp::create(b, first.high, chosen[1],
                                                      other.high)});
  }
  if (!isa<arith::MulFOp, arith::AddFOp, arith::SubFOp>(op))
    return {};
  Pair second = pair.getOperand(1);
  if (isWide &&
      !llvm::all_of(std::array{first.low, first.high, second.low, second.high},
                    [&](Value operand) { return isExact(operand); }))
    return {};
  Value lhs = pack(first);
  Value rhs = pack(second);
  if (isa<arith::MulFOp>(op))
    return fma(lhs, rhs, splat(-0.0));
  return fma(rhs, splat(isa<arith::AddFOp>(op) ? 1 : -1), lhs);
}

Value Pairing::pack(Pair pair) {
  if (Value known = packed.lookup({pair.low, pair.high}))
    return known;
  Value word = round(pair);
  if (!word) {
    SmallVector<Value, 2> halves = {pair.low, pair.high};
    for (Value &half : halves)
      if (half.getType() != type)
        half = b.createOrFold<arith::TruncFOp>(type, half);
    word = packWords(b, halves);
  }
  return packed[{pair.low, pair.high}] = word;
}

void raddle::computeInPairs(Thread &thread, const Chip &chip,
                            MutableArrayRef<Value> values) {
  Type type = values.front().getType();
  if (!isHalf(type))
    return;
  Pairing pairing(thread, chip, cast<FloatType>(type));
  for (size_t reg = 0; reg < values.size(); reg += 2)
    llvm::copy(unpackWords(thread.b,
                           pairing.pack({values[reg], values[reg + 1]}), type),
               &values[reg]);
}

SmallVector<Value> raddle::roundInPairs(Thread &thread, ArrayRef<Value> values,
                                        Type type) {
  SmallVector<Value> halves;
  for (; !values.empty(); values = values.drop_front(2)) {
    InlinePTX ptx(thread.b);
    std::string operands = ptx.addResult(thread.b.getI32Type());
    for (Value value : {values[1], values[0]})
      operands += ", " + ptx.add(value);
    Value word = ptx.emitPure(
        (type.isF16() ? "cvt.rn.f16x2.f32 " : "cvt.rn.bf16x2.f32 ") + operands);
    halves.append(unpackWords(thread.b, word, type));
  }
  return halves;
}
