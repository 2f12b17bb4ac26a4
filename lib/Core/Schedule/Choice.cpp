#include "raddle/Core/Schedule/Choice.h"

using namespace mlir;
using namespace mlir::raddle;

Choice Choice::of(ScheduleAttr schedule) {
  return {schedule.getRoute(),  llvm::to_vector<4>(schedule.getTile()),
          schedule.getWarps(),  schedule.getStages(),
          schedule.getSplit(),  schedule.getResident(),
          schedule.getRepack(), schedule.getCluster()};
}

ScheduleAttr Choice::toAttr(MLIRContext *context, int64_t indexBits) const {
  return ScheduleAttr::get(context, route, tile, warps, stages, split, resident,
                           repack, indexBits, cluster);
}
