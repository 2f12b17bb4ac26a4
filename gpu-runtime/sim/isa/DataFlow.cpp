//===- DataFlow.cpp - What an instruction does with its values ------------===//

#include "isa/DataFlow.h"

#include "isa/Registers.h"

#include <algorithm>

namespace raddle::sim {

using Effect = DataFlow::Effect;

static Effect findEffect(std::string_view name,
                         const std::vector<Mention> &mentions) {
  if (name == "st")
    return Effect::Store;
  if (isAnyOf(name, {"shfl.sync", "vote.sync", "match", "redux.sync", "mma",
                     "wmma.mma", "wgmma.mma_async", "movmatrix", "stmatrix",
                     "wmma.store"}))
    return Effect::Collective;
  bool actsOnMore = name.starts_with("mbarrier.") ||
                    isAnyOf(name, {"ld", "ldu", "ldmatrix", "wmma.load", "atom",
                                   "bar", "barrier", "alloca", "elect.sync"});
  return actsOnMore || std::ranges::none_of(mentions, &Mention::isResult)
             ? Effect::Other
             : Effect::Results;
}

static bool compares(std::string_view name, std::string_view opcode) {
  if (name == "cvt")
    return std::ranges::any_of(
        std::array{".rni", ".rzi", ".rmi", ".rpi", ".sat", ".relu"},
        [&](const char *clamp) { return opcode.find(clamp) < opcode.size(); });
  return isAnyOf(name, {"setp", "set", "testp", "min", "max"});
}

DataFlow findDataFlow(std::string_view name, const ptx::Statement &statement,
                      std::vector<Mention> mentions) {
  Effect effect = findEffect(name, mentions);
  bool isPacked = isAnyOf(name, {"set", "min", "max"}) &&
                  statement.opcode.ends_with("16x2");
  return {std::move(mentions), effect, compares(name, statement.opcode),
          isPacked};
}

} // namespace raddle::sim
