//===- Lanewise.h - Instructions that map operands to a result --*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_LANEWISE_H
#define RADDLE_SIM_ISA_LANEWISE_H

#include "isa/Decoder.h"

#include <functional>

namespace raddle::sim {

/// The types of the result and then of the operands. The last one repeats.
using Signature = std::initializer_list<Type>;

inline Type typeAt(Signature types, size_t position) {
  return types.begin()[std::min(position, types.size() - 1)];
}

namespace detail {

template <typename F, typename Result, typename... Args, size_t... Index>
void emitLanewise(Decoder &decoder, Signature types, F function,
                  Result (F::*)(Args...) const, std::index_sequence<Index...>) {
  Operand result = decoder.result(typeAt(types, 0));
  std::array<Operand, sizeof...(Args)> sources = {
      decoder.source(typeAt(types, Index + 1))...};
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    Lanes<Warp::Stored<Result>> values;
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      values[lane] = function(warp.readLane<Args>(sources[Index], lane)...);
    warp.write(result, values, lanes);
  });
}

template <typename F, typename Result, typename... Args>
std::index_sequence_for<Args...> argumentsOf(Result (F::*)(Args...) const);

} // namespace detail

/// Takes a result and an operand for each of `function`'s parameters, and emits
/// a loop for the vectorizer. It runs on inactive lanes too, so `function` must
/// be defined for every input.
template <typename F>
void emitLanewise(Decoder &decoder, Signature types, F function) {
  detail::emitLanewise(decoder, types, function, &F::operator(),
                       decltype(detail::argumentsOf(&F::operator()))());
}

/// Each is extended to 64 bits as its type says.
using Scalars = std::array<uint64_t, 4>;
using ScalarFunction = std::function<uint64_t(const Scalars &)>;

/// For rare instructions: slower, but one loop serves every type.
void emitScalar(Decoder &decoder, Signature types, size_t operands,
                ScalarFunction function, Fit fit = Fit::Exact);

/// Applies `function` to both halves of a packed type.
ScalarFunction perElement(Type type, ScalarFunction function);

/// Calls `body` with a zero of the unsigned type that fills `type`'s register.
template <typename Body>
void withWidth(Type type, Body body) {
  if (bitsOf(type) == 64)
    body(uint64_t{});
  else
    body(uint32_t{});
}

/// Calls `body` with a zero of `type`, an integer of 16 to 64 bits.
template <typename Body>
void withIntegerType(Type type, Body body) {
  if (bitsOf(type) == 16)
    isSigned(type) ? body(int16_t{}) : body(uint16_t{});
  else if (bitsOf(type) == 32)
    isSigned(type) ? body(int32_t{}) : body(uint32_t{});
  else
    isSigned(type) ? body(int64_t{}) : body(uint64_t{});
}

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_LANEWISE_H
