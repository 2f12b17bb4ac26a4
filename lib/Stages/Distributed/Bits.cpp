#include "Bits.h"

#include "Words.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

static Value bitcast(ImplicitLocOpBuilder &b, Value value, Type type) {
  return value.getType() == type
             ? value
             : b.createOrFold<arith::BitcastOp>(type, value);
}

/// LLVM converts and moves two floats at once only if they form a vector.
static bool isWordOfHalves(Type word, Type half) {
  return word.isInteger(32) && isHalf(half);
}

Registers raddle::reinterpretBits(Thread &thread, const Fragment &source,
                                  const Layout &layout, Type type) {
  ImplicitLocOpBuilder &b = thread.b;
  int64_t from = source.values.front().getType().getIntOrFloatBitWidth();
  int64_t to = type.getIntOrFloatBitWidth();
  Type wide = b.getIntegerType(std::max(from, to));
  auto read = [&](const Coordinates &at) {
    Value bits = bitcast(b, source.values[source.layout->findRegister(at)],
                         b.getIntegerType(from));
    return from < to ? arith::ExtUIOp::create(b, wide, bits) : bits;
  };
  // Where threads share a wide element, each shifts by its own amount.
  unsigned last = layout.shape.getRank() - 1;
  int64_t parts = std::max(from / to, to / from);
  LinearMap shift = layout.getThreads();
  for (uint32_t &column : shift.columns)
    column = layout.shape.unpack(column)[last] % parts;

  Registers result;
  for (int64_t reg = 0; reg < layout.getNumRegisters(); ++reg) {
    Coordinates at = layout.getCoordinates(reg);
    Value bits = thread.getConstant(0, wide);
    if (isWordOfHalves(source.values.front().getType(), type) &&
        shift.getReachedBits() == 0) {
      size_t half = at[last] % 2;
      at[last] /= 2;
      bits = unpackWords(b, source.values[source.layout->findRegister(at)],
                         type)[half];
    } else if (isWordOfHalves(type, source.values.front().getType())) {
      SmallVector<Value, 2> halves;
      for (at[last] *= 2; halves.size() < 2; ++at[last])
        halves.push_back(source.values[source.layout->findRegister(at)]);
      bits = packWords(b, halves);
    } else if (from > to) {
      Poly part = thread.mapThreadBits(shift, 0) + at[last] % parts;
      at[last] /= parts;
      bits = b.createOrFold<arith::ShRUIOp>(
          read(at), thread.castInteger(thread.toValue(part * to), wide));
      bits = arith::TruncIOp::create(b, b.getIntegerType(to), bits);
    } else {
      at[last] *= parts;
      for (int64_t part = 0; part < parts; ++part, ++at[last])
        bits = b.createOrFold<arith::OrIOp>(
            b.createOrFold<arith::ShLIOp>(
                read(at), thread.getConstant(part * from, wide)),
            bits);
    }
    result.emplace_back(bitcast(b, bits, type));
  }
  return result;
}
