// Which tile is fastest changes back and forth as a size grows, with the last
// wave's share of the chip. So the host does not compare sizes, but times:
//
//     start + waves * (a tile alone) + tiles * (what they cost each other)
//
// Each of the three figures is a line in K through two of the model's answers.

#include "Crossovers.h"

#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

/// A shorter K does not pay for a second launch.
constexpr int64_t kLeastSplitK = 2048;
/// A further variant must lower the loss by this much.
constexpr double kLeastGain = 0.008;
constexpr unsigned kSamples = 72;
constexpr double kPicoseconds = 1e6;

namespace {
class VariantPicker {
public:
  explicit VariantPicker(const Problem &problem)
      : problem(problem), model(problem) {}
  Choices run(ArrayRef<Choice> candidates, size_t most, double leastSide);

private:
  bool isDynamic(Axis axis) const {
    return !problem.getExtent(axis).asConstant();
  }
  bool hasDynamicResult() const {
    return isDynamic(Batch) || isDynamic(Row) || isDynamic(Column);
  }
  SmallVector<Extents> getSamples(double leastSide) const;
  double estimate(const Choice &choice, const Extents &extents) const;
  /// A cluster's tiles are one job.
  Poly countJobs(const Choice &choice) const;
  std::array<double, 3> getFigures(const Choice &choice, double depth) const;
  Poly getTime(const Choice &choice) const;

  const Problem &problem;
  KernelCost model;
};
} // namespace

static int64_t countWaveJobs(const Choice &choice, const Chip &chip) {
  return countUsableMultiprocessors(choice, chip) / choice.cluster /
         choice.parts;
}

/// Sizes from 4 to 16384 in equal ratios, so that most are ragged. Where
/// several are dynamic, each goes through them in an order of its own.
SmallVector<Extents> VariantPicker::getSamples(double leastSide) const {
  Extents usual = model.getUsualExtents();
  if (!hasDynamicResult() && !isDynamic(K))
    return {usual};
  constexpr unsigned kStrides[] = {13, 1, 7, 11};
  SmallVector<Extents> samples(kSamples, usual);
  for (auto [number, sample] : llvm::enumerate(samples))
    for (Axis axis : {Batch, Row, Column, K}) {
      if (!isDynamic(axis))
        continue;
      double share = static_cast<double>(number * kStrides[axis] % kSamples) /
                     (kSamples - 1);
      // A multiple of a size, as a batch of images is, starts at that multiple.
      double least =
          std::max({usual[axis] / kUsualSize, axis == Batch ? 1.0
                                              : axis == K   ? 256.0
                                                            : leastSide});
      least = std::min(least, 65536.0);
      double most = std::max(axis == Batch ? 256.0 : 16384.0, 64 * least);
      sample[axis] = std::round(least * std::pow(most / least, share));
    }
  return samples;
}

double VariantPicker::estimate(const Choice &choice,
                               const Extents &extents) const {
  double tiles = extents[Batch] * countTiles(choice, extents, Row) *
                 countTiles(choice, extents, Column);
  if (choice.split > 1 && (extents[K] < kLeastSplitK ||
                           2 * tiles > static_cast<double>(choice.split)))
    return HUGE_VAL;
  return model.estimate(choice, extents).total;
}

Poly VariantPicker::countJobs(const Choice &choice) const {
  Poly jobs = problem.getExtent(Batch);
  for (Axis axis : {Row, Column}) {
    int64_t size = choice.getSize(axis) *
                   ((axis == Column) == choice.swap ? choice.cluster : 1);
    jobs = jobs * problem.formula.space.floorDiv(
                      problem.getExtent(axis) + size - 1, size);
  }
  return jobs;
}

/// DRAM is left out, since it takes as long for every tile.
std::array<double, 3> VariantPicker::getFigures(const Choice &choice,
                                                double depth) const {
  Extents extents = model.getUsualExtents();
  extents[K] = depth;
  if (!hasDynamicResult())
    return {model.estimateFromCache(choice, extents).total, 0, 0};
  for (Axis axis : {Row, Column})
    extents[axis] = static_cast<double>(choice.getSize(axis));
  auto timeOf = [&](double jobs) {
    extents[Batch] = jobs;
    return model.estimateFromCache(choice, extents).total;
  };
  double one = timeOf(1);
  if (choice.split > 1) {
    double most = static_cast<double>(choice.split) / 2;
    return {one, 0, (timeOf(most) - one) / most};
  }
  auto jobs = static_cast<double>(countWaveJobs(choice, problem.chip));
  double wave = (timeOf(4 * jobs) - timeOf(2 * jobs)) / 2;
  double start = timeOf(2 * jobs) - 2 * wave;
  double alone = std::min(one - start, wave);
  return {start, alone, (wave - alone) / jobs};
}

Poly VariantPicker::getTime(const Choice &choice) const {
  const Poly &depth = problem.getExtent(K);
  int64_t near = depth.asConstant().value_or(kLeastSplitK);
  int64_t far = 8 * near;
  std::array<double, 3> first = getFigures(choice, static_cast<double>(near));
  std::array<double, 3> second =
      isDynamic(K) ? getFigures(choice, static_cast<double>(far)) : first;
  Poly jobs = countJobs(choice);
  int64_t each = countWaveJobs(choice, problem.chip);
  Poly counts[] = {1, problem.formula.space.floorDiv(jobs + each - 1, each),
                   jobs};
  Poly time;
  for (auto [count, atNear, atFar] : llvm::zip_equal(counts, first, second)) {
    Poly figure = std::llround(atNear * kPicoseconds);
    if (isDynamic(K))
      figure = figure +
               (depth - near) * std::llround((atFar - atNear) * kPicoseconds /
                                             static_cast<double>(far - near));
    time = time + count * figure;
  }
  return time;
}

Choices VariantPicker::run(ArrayRef<Choice> candidates, size_t most,
                           double leastSide) {
  SmallVector<Extents> samples = getSamples(leastSide);
  using Times = SmallVector<double>;
  auto times = llvm::map_to_vector(candidates, [&](const Choice &choice) {
    return llvm::map_to_vector(samples, [&](const Extents &sample) {
      return estimate(choice, sample);
    });
  });
  Times fastest(samples.size(), HUGE_VAL);
  for (const auto &own : times)
    for (auto [best, time] : llvm::zip_equal(fastest, own))
      best = std::min(best, time);
  // One size that is far too slow weighs more than many that are a little.
  auto getLoss = [&](ArrayRef<size_t> picked) {
    double loss = 0;
    for (auto [sample, best] : llvm::enumerate(fastest)) {
      double time = HUGE_VAL;
      for (size_t number : picked)
        time = std::min(time, times[number][sample]);
      double excess = time / best - 1;
      loss += excess * excess * excess / static_cast<double>(samples.size());
    }
    return std::cbrt(loss);
  };
  // Only the first may be a split, and no split takes every size.
  auto isSplit = [&](size_t number) { return candidates[number].split > 1; };
  SmallVector<size_t> picked;
  auto improve = [&](size_t place) {
    size_t best = picked[place];
    double least = HUGE_VAL;
    for (size_t number : llvm::seq(candidates.size())) {
      picked[place] = number;
      auto splits = static_cast<size_t>(llvm::count_if(picked, isSplit));
      if (samples.size() > 1 && splits > std::min<size_t>(1, picked.size() - 1))
        continue;
      if (double loss = getLoss(picked); loss < least)
        std::tie(best, least) = std::pair(number, loss);
    }
    picked[place] = best;
    return least;
  };
  for (double loss = HUGE_VAL; picked.size() < most && loss > kLeastGain;) {
    SmallVector<size_t> before = picked;
    picked.push_back(0);
    // An early pick is a compromise, which later ones may make needless.
    double less = loss;
    for (size_t place : llvm::reverse(llvm::seq(picked.size())))
      less = improve(place);
    if (std::exchange(loss, less) - less < kLeastGain) {
      picked = before;
      break;
    }
  }

  // The last also serves the largest tensors.
  llvm::sort(picked, [&](size_t x, size_t y) {
    auto rank = [&](size_t number) {
      const Choice &choice = candidates[number];
      return std::tuple(-choice.split, -choice.parts,
                        choice.tile[0] * choice.tile[1], number);
    };
    return rank(x) < rank(y);
  });
  Choices choices = llvm::map_to_vector(
      picked, [&](size_t number) { return candidates[number]; });
  if (choices.size() == 1)
    return choices;
  auto polys = llvm::map_to_vector(
      choices, [&](const Choice &choice) { return getTime(choice); });
  for (auto [number, choice] : llvm::enumerate(choices)) {
    for (const Poly &later : ArrayRef(polys).drop_front(number + 1))
      problem.require(choice, polys[number], later);
    if (choice.split > 1) {
      problem.require(choice, kLeastSplitK, problem.getExtent(K));
      problem.require(choice, 2 * countJobs(choice), choice.split);
    }
  }
  return choices;
}

Choices raddle::pickVariants(const Problem &problem,
                             ArrayRef<Choice> candidates, size_t most,
                             double leastSide) {
  return VariantPicker(problem).run(candidates, most, leastSide);
}
