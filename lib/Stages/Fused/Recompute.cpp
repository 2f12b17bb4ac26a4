#include "Recompute.h"

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;

double raddle::countElements(ArrayRef<int64_t> shape) {
  double count = 1;
  for (int64_t size : shape)
    count *=
        static_cast<double>(ShapedType::isStatic(size) ? size : kUsualSize);
  return std::max(count, 1.0);
}

double raddle::countElements(Value tensor) {
  return countElements(cast<ShapedType>(tensor.getType()).getShape());
}

double raddle::countBytes(Value tensor) {
  return countElements(tensor) *
         static_cast<double>(getStorageBytes(getElementTypeOrSelf(tensor)));
}

double RecomputeModel::getExposedTime(double evaluations,
                                      double instructions) const {
  return getIssueTime(
      chip, evaluations *
                std::max(0.0, instructions - countHiddenInstructions(chip)));
}

void RecomputeModel::add(Operation *op, bool canRecompute,
                         bool isStoredAnyway) {
  double elements = countElements(op->getResult(0));
  Supply own{.instructions = getElementCost(op) * elements};
  for (Value operand : getUsedValues(op)) {
    Operation *producer = operand.getDefiningOp();
    if (!isa<RankedTensorType>(operand.getType()) ||
        (producer && isCopiedIntoKernels(producer)))
      continue;
    Supply supply = cheapest.lookup_or(operand, Supply{countBytes(operand)});
    // A slice or a gather takes only its share.
    double share = std::min(1.0, elements / countElements(operand));
    own.readBytes += share * supply.readBytes;
    own.writtenBytes += supply.writtenBytes;
    own.instructions += share * supply.instructions;
  }
  computed[op] = own;

  for (Value result : op->getResults()) {
    double bytes = countBytes(result);
    Supply stored{bytes, isStoredAnyway ? 0 : bytes};
    bool recomputes =
        canRecompute &&
        getMoveTime(chip, own.readBytes + own.writtenBytes) +
                getExposedTime(elements, own.instructions / elements) <
            getMoveTime(chip, stored.readBytes + stored.writtenBytes);
    cheapest[result] = recomputes ? own : stored;
  }
}

bool RecomputeModel::isCheaperToStore(Operation *op, const Reuse &reuse,
                                      bool hasKernel) const {
  const Supply &own = computed.at(op);
  double elements = countElements(op->getResult(0));
  double bytes = 0;
  for (Value result : op->getResults())
    bytes += countBytes(result);
  auto compute = [&](double evaluations, double fetched, double repeated) {
    return getMoveTime(chip,
                       own.writtenBytes + own.readBytes * fetched / elements) +
           getExposedTime(evaluations, repeated + own.instructions / elements);
  };
  double stored = getMoveTime(chip, bytes * (1 + reuse.fetched / elements)) +
                  getExposedTime(reuse.evaluations, reuse.repeatedCost);
  if (!hasKernel)
    stored += kLaunchTime + compute(elements, elements, 0);
  return stored <=
         compute(reuse.evaluations, reuse.fetched, reuse.repeatedCost);
}
