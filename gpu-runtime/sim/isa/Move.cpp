//===- Move.cpp - Copies between registers, and address spaces ------------===//

#include "isa/Lanewise.h"

namespace raddle::sim {

static void emitCopy(Decoder &decoder, Operand result, Operand source) {
  withWidth(result.isWide ? Type::B64 : Type::B32, [&]<typename T>(T) {
    decoder.emitVectorized([=](Warp &warp, Mask lanes) {
      warp.write(result, warp.read<T>(source), lanes);
    });
  });
}

static Type partType(Decoder &decoder, Type whole, size_t parts) {
  for (Type type : {Type::B8, Type::B16, Type::B32, Type::B64})
    if (bitsOf(type) * parts == bitsOf(whole))
      return type;
  decoder.fail(
      concat("a .", info(whole).name, " cannot have ", parts, " parts"));
}

/// Moves bits between two lists of registers. One of them has a single entry,
/// except that a `.b128` counts as two.
static void emitRepack(Decoder &decoder, const std::vector<Operand> &results,
                       const std::vector<Operand> &sources, uint32_t bits) {
  if (results.size() == sources.size()) {
    for (size_t index = 0; index < results.size(); ++index)
      emitCopy(decoder, results[index], sources[index]);
    return;
  }
  if (bits == 128) {
    auto half = [](const std::vector<Operand> &all, size_t index) {
      return std::vector(all.begin() + (index * all.size() / 2),
                         all.begin() + ((index + 1) * all.size() / 2));
    };
    for (size_t index : {0, 1})
      emitRepack(decoder, half(results, index), half(sources, index), 64);
    return;
  }
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> whole{};
    uint32_t width = bits / sources.size();
    for (size_t index = 0; index < sources.size(); ++index) {
      Lanes<uint64_t> part = warp.readBits(sources[index]);
      for (uint32_t lane = 0; lane < warpSize; ++lane)
        whole[lane] |= (part[lane] & lowBits(width)) << (index * width);
    }
    width = bits / results.size();
    for (Operand result : results) {
      warp.writeBits(result, whole, lanes);
      for (uint64_t &value : whole)
        value >>= width % 64;
    }
  });
}

static void decodeMove(Decoder &decoder) {
  Type type = decoder.type();
  if (type == Type::Pred) {
    Predicate result = decoder.predicateResult();
    Predicate source = decoder.predicateSource();
    decoder.emit([=](Warp &warp, Mask lanes) {
      warp.write(result, warp.read(source), lanes);
    });
    return;
  }
  auto partsOfNext = [&] {
    size_t count = decoder.peek().is(ptx::Expr::Kind::Vector)
                       ? decoder.peek().items.size()
                       : 1;
    return std::pair(count, count == 1 ? type : partType(decoder, type, count));
  };
  auto [resultCount, resultType] = partsOfNext();
  std::vector<Operand> results = decoder.results(resultCount, resultType);
  auto [sourceCount, sourceType] = partsOfNext();
  decoder.require(resultCount == 1 || sourceCount == 1,
                  "only one operand may be a vector");
  emitRepack(decoder, results, decoder.sources(sourceCount, sourceType),
             bitsOf(type));
}

static void decodeConvertAddress(Decoder &decoder) {
  bool toSpace = decoder.accept("to");
  Space space = decoder.space();
  decoder.require(space != Space::Generic, "expected a state space");
  if (space == Space::Constant && !toSpace)
    return emitLanewise(decoder, {decoder.type()},
                        [&kernel = decoder.scope.kernel](uint64_t address) {
                          return kernel.widenConstant(address);
                        });
  std::optional<Symbol> symbol = decoder.scope.findSymbol(decoder.peek(1));
  uint64_t window =
      windowOf(symbol && symbol->isOnStack ? Space::Local : space);
  emitLanewise(decoder, {decoder.type()},
               [offset = toSpace ? -window : window](uint64_t address) {
                 return address + offset;
               });
}

static bool isInSpace(const Warp &warp, Space space, uint64_t address) {
  uint64_t rank = (address - sharedWindow) >> sharedRankShift;
  if (space == Space::Shared)
    return rank == 0 || rank == warp.block.rank + 1;
  if (windowOf(space) != 0)
    return inWindow(address, windowOf(space));
  const Allocation *allocation = warp.cluster.launch.memory->find(address);
  bool isConstant =
      allocation && allocation->kind == Allocation::Kind::Constant;
  if (space == Space::Constant)
    return isConstant;
  return !isConstant && !inWindow(address, sharedWindow) &&
         !inWindow(address, localWindow);
}

static void decodeIsInSpace(Decoder &decoder) {
  Space space = decoder.space();
  decoder.require(space != Space::Generic, "expected a state space");
  Predicate result = decoder.predicateResult();
  Operand address = decoder.source(Type::U64);
  decoder.emit([=](Warp &warp, Mask lanes) {
    Mask holds = 0;
    for (uint32_t lane : LanesOf{lanes})
      holds |= isInSpace(warp, space, warp.readLane(address, lane))
                   ? laneBit(lane)
                   : 0;
    warp.write(result, holds, lanes);
  });
}

static void decodeMapToBlock(Decoder &decoder) {
  decoder.accept("shared::cluster");
  Type type = decoder.type();
  emitScalar(decoder, {type, type, Type::U32}, 2, [](const Scalars &x) {
    constexpr uint64_t rankField = uint64_t{0xff} << sharedRankShift;
    return (x[0] & ~rankField) | std::min<uint64_t>(x[1] + 1, 0xff)
                                     << sharedRankShift;
  });
}

static void decodeRankOfAddress(Decoder &decoder) {
  decoder.accept("shared::cluster");
  Type type = decoder.type();
  Operand result = decoder.result(Type::U32);
  Operand address = decoder.source(type);
  decoder.emit([=](Warp &warp, Mask lanes) {
    Lanes<uint32_t> ranks{};
    for (uint32_t lane : LanesOf{lanes}) {
      uint32_t field = warp.readLane(address, lane) >> sharedRankShift & 0xff;
      ranks[lane] = field == 0 ? warp.block.rank : field - 1;
    }
    warp.write(result, ranks, lanes);
  });
}

Family moveFamily() {
  return {"Moves and addresses",
          {{"mov", decodeMove,
            "pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64"},
           {"cvta", decodeConvertAddress, "u64"},
           {"isspacep", decodeIsInSpace},
           {"mapa", decodeMapToBlock, "u32 u64", 90},
           {"getctarank", decodeRankOfAddress, "u32 u64", 90}}};
}

} // namespace raddle::sim
