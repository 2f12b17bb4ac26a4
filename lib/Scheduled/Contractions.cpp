// Schedules for contractions: the largest tile that still fills the chip.

#include "raddle/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct Candidate {
  int64_t rows, columns, depthBytes, warps, stages;
  /// How many of its tiles each multiprocessor should get.
  int64_t waves;
};
} // namespace

// Largest first. The last one takes what is too small for the others.
constexpr Candidate kTensorCoreTiles[] = {{128, 256, 128, 8, 3, 4},
                                          {128, 128, 64, 4, 4, 1},
                                          {128, 64, 128, 4, 3, 1},
                                          {64, 64, 128, 4, 3, 0}};
/// Operands that pass through registers need more threads to carry them.
constexpr Candidate kNarrowTensorCoreTiles[] = {{128, 128, 64, 8, 3, 1},
                                                {64, 64, 64, 4, 3, 0}};
constexpr Candidate kFMATiles[] = {
    {128, 128, 32, 8, 3, 1}, {64, 64, 64, 4, 3, 1}, {32, 32, 64, 4, 3, 0}};
constexpr Candidate kWideFMATiles[] = {{64, 64, 64, 4, 3, 1},
                                       {32, 32, 64, 4, 3, 0}};

/// One `mma.sync` is this deep, in bytes.
constexpr int64_t kInstructionDepthBytes = 32;
/// Copying an operand pays once each of its elements is used this often.
constexpr int64_t kRepackReuse = 1024;

static bool fitsTensorCores(const Problem &problem, const Node *contraction) {
  Type type = stripWidening(contraction->operands[0])->type;
  if (type != stripWidening(contraction->operands[1])->type)
    return false;
  bool toFloat = contraction->type.isF32();
  if (toFloat && type.isF16())
    return true;
  return problem.chip.hasAmpereInstructions() &&
         ((toFloat && (type.isBF16() || (type.isF32() && problem.allowTF32))) ||
          (contraction->type.isInteger(32) && type.isInteger(8)));
}

Choices raddle::chooseForContraction(const Problem &problem) {
  const Node *contraction = problem.formula.collect(Node::Contract).front();
  bool onTensorCores = fitsTensorCores(problem, contraction);
  int64_t bytes = 1;
  bool isNarrow = false;
  for (unsigned factor : {0, 1}) {
    int64_t own =
        getStorageBytes(stripWidening(contraction->operands[factor])->type);
    bytes = std::max(bytes, own);
    isNarrow |=
        problem.accesses.getFactorRun(contraction, factor).width * own < 4;
  }
  int64_t widest = getStorageBytes(contraction->type);
  for (const Node *node : problem.formula.getNodes())
    if (node->axes == contraction->axes)
      widest = std::max(widest, getStorageBytes(node->type));

  Choices choices;
  auto add = [&](ArrayRef<Candidate> candidates, bool repack) {
    for (const Candidate &candidate : candidates) {
      int64_t leastDepth = onTensorCores ? kInstructionDepthBytes / bytes : 4;
      int64_t rows = std::max<int64_t>(problem.cover(Row, candidate.rows), 16);
      int64_t columns =
          std::max<int64_t>(problem.cover(Column, candidate.columns), 16);
      int64_t depth =
          std::max(problem.cover(Depth, candidate.depthBytes /
                                            (onTensorCores ? bytes : 4)),
                   leastDepth);
      Choice choice{
          .route = onTensorCores ? Route::MMA : Route::FMA,
          .tile = {rows, columns, depth},
          .warps =
              std::clamp<int64_t>(rows * columns / 256, 1, candidate.warps),
          .stages = problem.chip.hasAmpereInstructions() ? candidate.stages : 2,
          .repack = repack};
      // The epilogue may pass the whole tile through shared memory.
      if (std::max(choice.stages * (rows + columns) * depth * bytes,
                   rows * columns * widest) > problem.chip.sharedBytes)
        continue;

      Poly outputs = problem.getExtent(Batch) * problem.getExtent(Row) *
                     problem.getExtent(Column);
      // Dynamic sizes get only two variants, to keep the code small.
      if (!outputs.asConstant() && candidate.waves != 0 &&
          candidate.rows * candidate.columns != 128 * 128)
        continue;
      problem.require(choice,
                      rows * columns * candidate.waves *
                          problem.chip.multiprocessors,
                      outputs);
      if (repack) {
        problem.require(choice, kRepackReuse, problem.getExtent(Row));
        problem.require(choice, kRepackReuse, problem.getExtent(Column));
      }
      choices.push_back(choice);
    }
  };

  if (!onTensorCores) {
    add(getStorageBytes(contraction->type) > 4 ? ArrayRef(kWideFMATiles)
                                               : ArrayRef(kFMATiles),
        false);
  } else if (!isNarrow) {
    add(kTensorCoreTiles, false);
  } else {
    if (problem.accesses.canRepack(contraction))
      add(ArrayRef(kTensorCoreTiles).drop_back(), true);
    add(kNarrowTensorCoreTiles, false);
  }
  return choices;
}
