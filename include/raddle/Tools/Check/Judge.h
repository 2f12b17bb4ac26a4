// Decides which differences between two runs of a function rounding explains.

#ifndef RADDLE_TOOLS_CHECK_JUDGE_H
#define RADDLE_TOOLS_CHECK_JUDGE_H

#include "raddle/Output/Host/Executable.h"
#include "raddle/Tools/Check/Perturb.h"

namespace mlir::raddle {

/// A compiled function that has been through `perturb`.
struct PerturbedCopy {
  /// Null if the program did not survive the change.
  std::unique_ptr<Executable> executable;
  /// Without the seed.
  std::vector<Array> inputs;
  SmallVector<unsigned> memrefArguments;
  Perturbation perturbation;
  /// Whether it computes in f64, so that its results with no noise are right
  /// too.
  bool isPrecise = false;
};

struct Comparison {
  int64_t mismatches = 0;
  /// Of the first mismatch: which number it is, and how far off it might be.
  int64_t first = 0;
  double tolerance = 0;
  /// Among the numbers that passed.
  double largestDifference = 0;
};

class Judge {
public:
  /// Most results are so close that `makeCopy` is never called.
  Judge(std::vector<Array> expected, std::function<PerturbedCopy()> makeCopy);

  ArrayRef<Array> getExpected() const { return expected; }

  /// `got` has the shape of output `index`. Runs the copy with more seeds for
  /// as long as that might change the verdict.
  Comparison compare(size_t index, const Array &got);

private:
  std::optional<std::vector<Array>> runCopy(uint32_t seed);
  void start();
  /// Widens `reaches` by one more run. Returns false if none is left.
  bool sample();

  std::vector<Array> expected;
  std::function<PerturbedCopy()> makeCopy;
  std::optional<PerturbedCopy> copy;
  uint32_t samples = 0;
  /// The copy's outputs with no noise.
  std::vector<Array> baseline;
  /// For each number of each output, the furthest that noise has moved it.
  std::vector<std::vector<double>> reaches;
};

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_CHECK_JUDGE_H
