//===- Atomic.cpp - atom and red ------------------------------------------===//

#include "isa/MemoryModifiers.h"

#include <cfloat>

namespace raddle::sim {

static ScalarFunction floatOperation(Decoder &decoder,
                                     std::string_view operation, Type type) {
  decoder.require(operation == "add" ||
                      (elementBits(type) == 16 &&
                       (operation == "min" || operation == "max")),
                  "the operation does not take this type");
  FloatFormat format = info(type).format;
  if (format.fractionBits == bf16Format.fractionBits)
    decoder.requireSm(90);
  decoder.accept("noftz");
  return perElement(type, [=, isSum = operation == "add",
                           isMaximum = operation == "max"](const Scalars &x) {
    double a = decode(x[0], format);
    double b = decode(x[1], format);
    double extreme = isMaximum ? maximumNumber(a, b) : minimumNumber(a, b);
    return encode(isSum ? a + b : extreme, format, Rounding::Nearest);
  });
}

ScalarFunction decodeAtomicOperation(Decoder &decoder,
                                     std::string_view operation, Type type) {
  if (operation == "exch")
    return [](const Scalars &x) { return x[1]; };
  if (operation == "cas")
    return [](const Scalars &x) { return x[0] == x[1] ? x[2] : x[0]; };
  if (isFloat(type))
    return floatOperation(decoder, operation, type);
  if (operation == "add")
    return [](const Scalars &x) { return x[0] + x[1]; };
  if (operation == "and")
    return [](const Scalars &x) { return x[0] & x[1]; };
  if (operation == "or")
    return [](const Scalars &x) { return x[0] | x[1]; };
  if (operation == "xor")
    return [](const Scalars &x) { return x[0] ^ x[1]; };
  if (operation == "inc")
    return [](const Scalars &x) { return x[0] >= x[1] ? 0 : x[0] + 1; };
  if (operation == "dec")
    return [](const Scalars &x) {
      return x[0] == 0 || x[0] > x[1] ? x[1] : x[0] - 1;
    };
  uint64_t sign = isSigned(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0;
  return [=, isMaximum = operation == "max"](const Scalars &x) {
    return ((x[0] ^ sign) < (x[1] ^ sign)) == isMaximum ? x[1] : x[0];
  };
}

template <typename T>
static T update(std::byte *place, const ScalarFunction &operation, T operand,
                T second) {
  std::atomic_ref<T> target(*reinterpret_cast<T *>(place));
  T old = target.load();
  while (!target.compare_exchange_weak(old, operation({old, operand, second})))
    ;
  return old;
}

uint64_t updateAtomically(std::byte *place, Type type,
                          const ScalarFunction &operation, uint64_t operand,
                          uint64_t second) {
  if (bitsOf(type) == 16)
    return update<uint16_t>(place, operation, operand, second);
  if (bitsOf(type) == 32)
    return update<uint32_t>(place, operation, operand, second);
  return update<uint64_t>(place, operation, operand, second);
}

/// In global memory, `atom.add.f32` flushes subnormals.
static uint64_t addFlushing(const Scalars &x) {
  float sum =
      flushBelow(toFloat(x[0]), FLT_MIN) + flushBelow(toFloat(x[1]), FLT_MIN);
  return toBits(canonical(flushBelow(sum, FLT_MIN)));
}

static void checkSharedUpdate(Warp &warp, const Access &access,
                              const Places &places, bool needsOld) {
  RaceChecker &races = warp.cluster.races;
  noteSharedAccess(warp, access, places);
  for (uint32_t lane : LanesOf{places.shared}) {
    const std::byte *undefined =
        needsOld ? races.findUndefined(places.host[lane], access.bytes)
                 : nullptr;
    races.update(warp, lane, places.host[lane], access.bytes);
    if (undefined)
      warp.undefined.reportRead(lane, undefined);
  }
}

static void decodeAtomic(Decoder &decoder) {
  bool returnsOld = decoder.name() == "atom";
  Type type = decoder.type();
  uint32_t width = decoder.vectorWidth();
  Access access{decoder.space(), bytesOf(type) * width, true, true};
  decoder.require(access.bytes <= 16, "the vector is too wide");
  decoder.requireSm(width > 1 ? 90 : 0);
  MemoryOrder order = MemoryOrder::decode(decoder);
  order.applyTo(access);
  std::string_view name =
      decoder.expectAny(returnsOld ? "add and or xor inc dec min max exch cas"
                                   : "add and or xor inc dec min max");
  ScalarFunction inShared = decodeAtomicOperation(decoder, name, type);
  ScalarFunction inGlobal =
      type == Type::F32 && name == "add" ? addFlushing : inShared;

  decoder.scope.kernel.hasCompareAndSwap |= name == "cas";
  decoder.scope.kernel.hasReturningAtomic |= returnsOld;
  // Compilers write `atom` even where they mean `red`.
  bool isObserved =
      returnsOld && decoder.scope.registers.isUsed(decoder.peek());
  std::vector<Operand> results =
      returnsOld ? decoder.results(width, type) : std::vector<Operand>();
  Address address = decoder.address(access.space);
  std::vector<Operand> operands = decoder.sources(width, type);
  Operand second = name == "cas" ? decoder.source(type) : operands.front();
  if (acceptCacheHints(decoder))
    decoder.source(Type::B64);

  decoder.emit([=, needsOld = isObserved || name != "exch"](Warp &warp,
                                                            Mask lanes) {
    Lanes<uint64_t> addresses = address(warp);
    Places places = locate(warp, access, addresses, lanes);
    if (Mask others = lanes & ~places.shared & ~places.global)
      warp.fault(CUDA_ERROR_INVALID_ADDRESS_SPACE, firstLane(others),
                 "an atomic needs global or shared memory");
    order.before(warp);
    if (isObserved)
      MemoryOrder::afterRead(warp);
    if (places.shared && warp.cluster.checksRaces)
      checkSharedUpdate(warp, access, places, needsOld);
    std::array<Lanes<uint64_t>, 8> old;
    std::fill_n(old.begin(), width, Lanes<uint64_t>{});
    for (uint32_t lane : LanesOf{lanes}) {
      const bool isGlobal = places.global & laneBit(lane);
      std::unique_lock<Granule> lock;
      if (isGlobal && warp.cluster.checksRaces)
        lock = warp.cluster.globalRaces.update(warp, access, lane,
                                               addresses[lane], isObserved);
      for (uint32_t index = 0; index < width; ++index)
        old[index][lane] = updateAtomically(
            places.host[lane] + (index * bytesOf(type)), type,
            isGlobal ? inGlobal : inShared,
            warp.readLane(operands[index], lane), warp.readLane(second, lane));
    }
    for (uint32_t index = 0; index < results.size(); ++index) {
      warp.writeBits(results[index], old[index], lanes);
      warp.polls.note(addresses[firstLane(lanes)],
                      old[index][firstLane(lanes)]);
    }
  });
}

Family atomicFamily() {
  constexpr std::string_view types =
      "b16 b32 b64 u32 u64 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";
  return {"Atomics",
          {{"atom", decodeAtomic, types}, {"red", decodeAtomic, types}}};
}

} // namespace raddle::sim
