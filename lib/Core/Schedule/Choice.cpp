#include "raddle/Core/Schedule/Choice.h"

using namespace mlir;
using namespace mlir::raddle;

Choice Choice::of(ScheduleAttr schedule) {
  return {schedule.getRoute(),  llvm::to_vector<4>(schedule.getTile()),
          schedule.getWarps(),  schedule.getStages(),
          schedule.getSplit(),  schedule.getResident(),
          schedule.getRepack(), schedule.getCluster(),
          schedule.getSwap(),   schedule.getParts(),
          schedule.getTurns(),  schedule.getPrefetch(),
          schedule.getEarly()};
}

ScheduleAttr Choice::toAttr(MLIRContext *context, int64_t indexBits) const {
  return ScheduleAttr::get(context, route, tile, warps, stages, split, resident,
                           repack, indexBits, cluster, swap, parts, turns,
                           prefetch, early);
}

bool Choice::isValid() const {
  return succeeded(ScheduleAttr::verify(
      [] { return InFlightDiagnostic(); }, route, tile, warps, stages, split,
      resident, repack, /*index_bits=*/32, cluster, swap, parts, turns,
      prefetch, early));
}
