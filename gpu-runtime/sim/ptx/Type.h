//===- Type.h - PTX's types and state spaces --------------------*- C++ -*-===//

#ifndef RADDLE_SIM_PTX_TYPE_H
#define RADDLE_SIM_PTX_TYPE_H

#include "support/Floats.h"

#include <array>
#include <optional>
#include <string_view>

namespace raddle::sim {

enum class Type : uint8_t {
  Pred,
  B1,
  B8,
  B16,
  B32,
  B64,
  B128,
  U4,
  U8,
  U16,
  U32,
  U64,
  U16x2,
  S4,
  S8,
  S16,
  S32,
  S64,
  S16x2,
  E4M3,
  E5M2,
  E4M3x2,
  E5M2x2,
  F16,
  F16x2,
  BF16,
  BF16x2,
  TF32,
  F32,
  F32x2,
  F64
};

enum class TypeKind : uint8_t { Predicate, Bits, Unsigned, Signed, Float };

struct TypeInfo {
  std::string_view name;
  TypeKind kind;
  uint32_t bits;
  /// Two for the packed types.
  uint32_t elements = 1;
  FloatFormat format{};
};

/// In the order of `Type`.
constexpr std::array<TypeInfo, 31> typeTable = {{
    {"pred", TypeKind::Predicate, 1},
    {"b1", TypeKind::Bits, 1},
    {"b8", TypeKind::Bits, 8},
    {"b16", TypeKind::Bits, 16},
    {"b32", TypeKind::Bits, 32},
    {"b64", TypeKind::Bits, 64},
    {"b128", TypeKind::Bits, 128},
    {"u4", TypeKind::Unsigned, 4},
    {"u8", TypeKind::Unsigned, 8},
    {"u16", TypeKind::Unsigned, 16},
    {"u32", TypeKind::Unsigned, 32},
    {"u64", TypeKind::Unsigned, 64},
    {"u16x2", TypeKind::Unsigned, 32, 2},
    {"s4", TypeKind::Signed, 4},
    {"s8", TypeKind::Signed, 8},
    {"s16", TypeKind::Signed, 16},
    {"s32", TypeKind::Signed, 32},
    {"s64", TypeKind::Signed, 64},
    {"s16x2", TypeKind::Signed, 32, 2},
    {"e4m3", TypeKind::Float, 8, 1, e4m3Format},
    {"e5m2", TypeKind::Float, 8, 1, e5m2Format},
    {"e4m3x2", TypeKind::Float, 16, 2, e4m3Format},
    {"e5m2x2", TypeKind::Float, 16, 2, e5m2Format},
    {"f16", TypeKind::Float, 16, 1, f16Format},
    {"f16x2", TypeKind::Float, 32, 2, f16Format},
    {"bf16", TypeKind::Float, 16, 1, bf16Format},
    {"bf16x2", TypeKind::Float, 32, 2, bf16Format},
    {"tf32", TypeKind::Float, 32, 1, tf32Format},
    {"f32", TypeKind::Float, 32, 1, f32Format},
    {"f32x2", TypeKind::Float, 64, 2, f32Format},
    {"f64", TypeKind::Float, 64, 1, f64Format},
}};

constexpr const TypeInfo &info(Type type) {
  return typeTable[static_cast<size_t>(type)];
}
constexpr uint32_t bitsOf(Type type) { return info(type).bits; }
constexpr uint32_t bytesOf(Type type) { return bitsOf(type) / 8; }
constexpr uint32_t elementBits(Type type) {
  return bitsOf(type) / info(type).elements;
}
constexpr bool isFloat(Type type) { return info(type).kind == TypeKind::Float; }
constexpr bool isSigned(Type type) {
  return info(type).kind == TypeKind::Signed;
}

constexpr std::optional<Type> findType(std::string_view name) {
  for (size_t index = 0; index < typeTable.size(); ++index)
    if (typeTable[index].name == name)
      return static_cast<Type>(index);
  return std::nullopt;
}

constexpr uint64_t lowBits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// Extends the low `bits` of `value` to 64.
constexpr uint64_t extend(uint64_t value, uint32_t bits, bool withSign) {
  value &= lowBits(bits);
  return withSign && (value >> (bits - 1)) ? value | ~lowBits(bits) : value;
}

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

enum class Space : uint8_t {
  Generic,
  Global,
  Constant,
  Shared,
  ClusterShared,
  Local,
  Parameter
};

} // namespace raddle::sim

#endif // RADDLE_SIM_PTX_TYPE_H
