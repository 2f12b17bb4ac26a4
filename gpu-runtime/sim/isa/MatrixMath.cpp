//===- MatrixMath.cpp - What the tensor-core instructions share -----------===//

#include "isa/MatrixMath.h"

#include <charconv>

namespace raddle::sim {

MatrixShape MatrixShape::decode(Decoder &decoder) {
  std::string_view text = decoder.acceptNumbered("m");
  MatrixShape shape;
  for (auto [letter, size] :
       {std::pair('m', &shape.m), std::pair('n', &shape.n),
        std::pair('k', &shape.k)}) {
    decoder.require(text.starts_with(letter),
                    "expected a shape such as .m16n8k16");
    text.remove_prefix(
        std::from_chars(text.begin() + 1, text.end(), *size).ptr -
        text.begin());
  }
  decoder.require(text.empty() && std::max({shape.m, shape.n, shape.k}) <= 256,
                  "expected a shape such as .m16n8k16");
  return shape;
}

uint32_t smForMatrixType(Type type) {
  switch (type) {
  case Type::F16:
    return 70;
  case Type::S8:
  case Type::U8:
    return 72;
  case Type::BF16:
  case Type::TF32:
  case Type::F64:
    return 80;
  case Type::E4M3:
  case Type::E5M2:
    return 89;
  default:
    return 75;
  }
}

void checkMatrixTypes(Decoder &decoder, Type a, Type b, Type accumulator) {
  uint32_t bits = bitsOf(a);
  decoder.require(
      a == b || (bits <= 8 && bits == bitsOf(b) && isFloat(a) == isFloat(b)),
      "the types of A and B do not go together");
  Type usual = bits == 64 ? Type::F64 : Type::F32;
  bool mayBeHalf = a == Type::F16 || bits == 8;
  decoder.require(isFloat(a) ? accumulator == usual ||
                                   (mayBeHalf && accumulator == Type::F16)
                             : accumulator == Type::S32,
                  "the accumulator's type does not go with A and B");
}

const std::array<float, 256> &valuesOfFloat8(Type type) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, 2> values{};
    for (uint32_t bits = 0; bits < 256; ++bits) {
      values[0][bits] = decode(bits, e4m3Format);
      values[1][bits] = decode(bits, e5m2Format);
    }
    return values;
  }();
  return tables[type == Type::E5M2];
}

} // namespace raddle::sim
