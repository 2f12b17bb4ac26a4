#include "raddle/Core/Schedule/Choice.h"

using namespace mlir;
using namespace mlir::raddle;

Choice Choice::of(ScheduleAttr schedule) {
  return {schedule.getRoute(),   llvm::to_vector<4>(schedule.getTile()),
          schedule.getWarps(),   schedule.getStages(),
          schedule.getSplit(),   schedule.getResident(),
          schedule.getRepack(),  schedule.getCluster(),
          schedule.getSwap(),    schedule.getParts(),
          schedule.getTurns(),   schedule.getPrefetch(),
          schedule.getEarly(),   schedule.getPersistent(),
          schedule.getOverlap(), schedule.getPingPong()};
}

ScheduleAttr Choice::toAttr(MLIRContext *context, int64_t indexBits) const {
  return ScheduleAttr::get(context, route, tile, warps, stages, split, resident,
                           repack, indexBits, cluster, swap, parts, turns,
                           prefetch, early, persistent, overlap, pingPong);
}

bool Choice::isValid(MLIRContext *context) const {
  auto sayNothing = [&] {
    InFlightDiagnostic error = emitError(UnknownLoc::get(context));
    error.abandon();
    return error;
  };
  return succeeded(ScheduleAttr::verify(
      sayNothing, route, tile, warps, stages, split, resident, repack,
      /*index_bits=*/32, cluster, swap, parts, turns, prefetch, early,
      persistent, overlap, pingPong));
}
