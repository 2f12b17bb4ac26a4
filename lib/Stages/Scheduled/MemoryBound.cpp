// Schedules for maps and reductions. They aim at whole sectors, and at enough
// bytes in flight on every multiprocessor to hide the memory's latency.

#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::divideCeilSigned;

constexpr int64_t kThreads = 128;
/// The most elements of a resident row that one thread holds.
constexpr int64_t kResidentPerThread = 32;
constexpr int64_t kMaxRowThreads = 512;

static int64_t ceilToPowerOf2(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

/// Two vectors, but a long formula hides latency by itself, and costs
/// registers.
static int64_t getElementsPerThread(const Problem &problem, int64_t width) {
  if (problem.formula.getNodes().size() > 64)
    return width;
  return std::clamp<int64_t>(2 * width, 8, 16);
}

Choices raddle::chooseForMap(const Problem &problem) {
  int64_t width = problem.accesses.getMainCoalescing().width;
  if (problem.getExtent(Row) == 1) {
    int64_t size = kThreads * getElementsPerThread(problem, width);
    if (std::optional<int64_t> total = problem.getExtent(Column).asConstant())
      while (size > kThreads * width &&
             *total / size < 2 * problem.chip.multiprocessors)
        size /= 2;
    size = problem.cover(Column, size);
    return {{Route::Map,
             {1, size},
             std::clamp<int64_t>(size / (kWarpSize * width), 1, 4)}};
  }

  // A transpose: both the reads and the writes take lines of 128 bytes.
  int64_t narrowest = 8;
  for (const Node *load : problem.formula.collect(Node::Load))
    if (problem.accesses.coalesce(load))
      narrowest = std::min(narrowest, getStorageBytes(load->type));
  int64_t side = narrowest < 4 ? 64 : 32;
  int64_t rows = problem.cover(Row, side * side / problem.cover(Column, side));
  return {{Route::Map, {rows, problem.cover(Column, side * side / rows)}}};
}

/// A tile that holds whole rows of `length`, read along the row.
static Choice residentRows(const Problem &problem, int64_t length,
                           int64_t width) {
  int64_t vectors = divideCeilSigned(length, width);
  int64_t threads =
      std::max(std::min(kWarpSize, ceilToPowerOf2(vectors)),
               ceilToPowerOf2(divideCeilSigned(length, kResidentPerThread)));
  // Few rows get more threads each.
  if (std::optional<int64_t> rows = problem.getExtent(Row).asConstant())
    while (threads < 256 && 2 * threads <= vectors &&
           *rows * threads < kThreads * problem.chip.multiprocessors)
      threads *= 2;
  int64_t columns = std::max<int64_t>(divideCeilSigned(vectors, threads), 1) *
                    threads * width;
  int64_t rows = std::max<int64_t>(kThreads / threads, 1);
  if (problem.getExtent(Row).asConstant().value_or(INT64_MAX) >
      8 * rows * problem.chip.multiprocessors)
    rows *= ceilToPowerOf2(8 * threads / columns);
  rows = problem.cover(Row, rows);
  return {.route = Route::Reduce,
          .tile = {rows, columns},
          .warps = std::clamp<int64_t>(rows * threads / kWarpSize, 1,
                                       std::max(threads, kThreads) / kWarpSize),
          .resident = true};
}

static void addRowChoices(const Problem &problem, int64_t width,
                          Choices &choices) {
  const Poly &length = problem.getExtent(Column);
  bool readsOnce = problem.formula.isSinglePass();
  SmallVector<int64_t> residentLengths;
  if (std::optional<int64_t> known = length.asConstant()) {
    if (*known <= (readsOnce ? kThreads : kMaxRowThreads) * kResidentPerThread)
      residentLengths = {*known};
  } else if (!readsOnce) {
    residentLengths = {128, 512, 1024, 2048, 4096, 8192};
  } else if (problem.getExtent(Row) != 1) {
    residentLengths = {16};
  }
  for (int64_t most : residentLengths) {
    choices.push_back(residentRows(problem, most, width));
    problem.require(choices.back(), length, most);
  }

  if (!length.asConstant() && readsOnce && problem.getExtent(Row) != 1) {
    int64_t rows = problem.cover(Row, 4);
    choices.push_back(
        {Route::Reduce, {rows, kWarpSize * std::max<int64_t>(width, 8)}, rows});
    problem.require(choices.back(), length, 4096);
  }
  choices.push_back(
      {Route::Reduce, {1, 256 * getElementsPerThread(problem, 2 * width)}, 8});
}

/// Memory runs across the rows: threads take rows, and walk down the columns.
static void addColumnChoices(const Problem &problem, int64_t width,
                             Choices &choices) {
  std::optional<int64_t> length = problem.getExtent(Column).asConstant();
  if (length && *length * width <= 2 * kResidentPerThread) {
    int64_t rows = problem.cover(Row, kThreads * width);
    choices.push_back(
        {.route = Route::Reduce,
         .tile = {rows, std::max<int64_t>(*length, 1)},
         .warps = std::max<int64_t>(rows / (kWarpSize * width), 1),
         .resident = true});
    return;
  }
  int64_t rows = problem.cover(Row, kWarpSize * width);
  int64_t columns = problem.cover(
      Column, 256 * getElementsPerThread(problem, 2 * width) / rows);
  choices.push_back({.route = Route::Reduce,
                     .tile = {rows, columns},
                     .warps = 8,
                     .resident = length && *length <= columns});
}

Choices raddle::chooseForReduction(const Problem &problem) {
  Choices choices;
  Coalescing coalescing = problem.accesses.getMainCoalescing();
  if (coalescing.axis == Column)
    addRowChoices(problem, coalescing.width, choices);
  else
    addColumnChoices(problem, coalescing.width, choices);

  // Too few rows to fill the chip, and long enough to pay for a second launch.
  Choice split = choices.back();
  if (problem.formula.isSinglePass() && !split.resident) {
    split.split = 4 * problem.chip.multiprocessors;
    problem.require(split, problem.getExtent(Row),
                    split.tile[0] * problem.chip.multiprocessors);
    problem.require(split, 8 * split.tile[1], problem.getExtent(Column));
    choices.insert(choices.end() - 1, split);
  }
  return choices;
}
