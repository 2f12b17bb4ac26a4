#include "raddle/Tools/Check/Judge.h"

#include "Noise.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::raddle;

/// The share of an element's scale that passes with no perturbed run.
constexpr double kSlackOfF64 = 0x1p-40;
constexpr double kSlackOfF32 = 0x1p-18;
/// An error that is a sum of many small ones then passes the largest of the
/// copy's, which are four times as large, about once in 10^9 elements.
constexpr uint32_t kMostSamples = 32;
/// Equal terms all round one way, which only the CPU's own error shows. Past
/// this share it is a narrow accumulator's, and the device has none of those.
constexpr double kLargestOwnError = 0x1p-10;

namespace {
/// Reads the floats of an array, which may have hundreds of millions.
class Floats {
public:
  explicit Floats(const Array &array) : array(array) {
    unsigned bits = array.getNumberBits();
    if (bits > 16 || array.getNumNumbers() < (1 << bits))
      return;
    Array all(array.getNumberType(), {1 << bits});
    for (int64_t pattern = 0; pattern < all.getNumNumbers(); ++pattern) {
      all.setBits(pattern, APInt(bits, pattern));
      table.push_back(all.getFloat(pattern));
    }
  }

  double operator[](int64_t number) const {
    if (array.getNumberBits() == 64)
      return array.getBits(number).bitsToDouble();
    return table.empty() ? array.getFloat(number)
                         : table[array.getBits(number).getZExtValue()];
  }

private:
  const Array &array;
  std::vector<float> table;
};

/// How far the numbers of one output may be from what is wanted.
class Tolerance {
public:
  explicit Tolerance(const Array &expected) {
    auto &semantics =
        cast<FloatType>(expected.getNumberType()).getFloatSemantics();
    epsilon = getEpsilon(expected.getNumberType());
    smallest = std::ldexp(epsilon, APFloat::semanticsMinExponent(semantics));
    largest = APFloat::getLargest(semantics).convertToDouble();
    slack = expected.getNumberBits() == 64 ? kSlackOfF64 : kSlackOfF32;
    typical = findTypicalMagnitude(expected);
  }

  double get(double want, double reach) const {
    if (!std::isfinite(want))
      return 0;
    return std::max(2 * epsilon * std::abs(want), reach) +
           slack * (std::abs(want) + typical) + 2 * smallest;
  }

  /// An infinite `reach` means that noise made a number of what was none, or
  /// the reverse.
  bool accepts(double value, double want, double reach) const {
    if (std::isinf(reach) || value == want)
      return true;
    if (std::isnan(want))
      return std::isnan(value);
    if (value == std::copysign(INFINITY, want))
      return std::abs(want) + reach > largest;
    return std::abs(value - want) <= get(want, reach);
  }

private:
  /// The median of the magnitudes that are finite and not zero. An element near
  /// zero is judged by it, since it may be a difference of ordinary ones.
  static double findTypicalMagnitude(const Array &array) {
    std::vector<double> magnitudes;
    int64_t stride = array.getNumNumbers() >> 16 | 1;
    for (int64_t number = 0; number < array.getNumNumbers(); number += stride)
      if (double value = array.getFloat(number);
          std::isfinite(value) && value != 0)
        magnitudes.push_back(std::abs(value));
    if (magnitudes.empty())
      return 0;
    auto middle = magnitudes.begin() + (magnitudes.size() - 1) / 2;
    std::ranges::nth_element(magnitudes, middle);
    return *middle;
  }

  double epsilon, smallest, largest, slack, typical;
};
} // namespace

static bool holdsFloats(const Array &array) {
  return isa<FloatType>(array.getNumberType());
}

static double getDistance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : INFINITY;
}

Judge::Judge(std::vector<Array> expected,
             std::function<PerturbedCopy()> makeCopy)
    : expected(std::move(expected)), makeCopy(std::move(makeCopy)) {}

/// Noise may fail an assertion or change a size. Such a run does not count.
std::optional<std::vector<Array>> Judge::runCopy(uint32_t seed) {
  MLIRContext *context = expected.front().getElementType().getContext();
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  copy->inputs.back().setBits(0, APInt(32, seed * 0x9e3779b1));
  std::vector<Array> outputs;
  bool ran = false;
  {
    Invocation invocation(*copy->executable);
    ran = succeeded(invocation.setArguments(copy->inputs)) &&
          succeeded(invocation.call()) && succeeded(invocation.wait()) &&
          succeeded(invocation.readOutputs(copy->memrefArguments, outputs));
  }
  copy->executable->releaseBuffers();
  if (!ran ||
      !llvm::equal(outputs, expected, [](const Array &a, const Array &b) {
        return a.getShape() == b.getShape();
      }))
    return std::nullopt;
  return outputs;
}

/// `share` of the largest finite magnitude in each number's row.
static std::vector<double> guessReaches(const Array &output, double share) {
  if (!holdsFloats(output))
    return {};
  Floats values(output);
  std::vector<double> reaches(output.getNumNumbers());
  size_t length =
      output.getShape().empty() ? reaches.size() : output.getShape().back();
  for (size_t first = 0; first < reaches.size(); first += length) {
    double largest = 0;
    for (size_t number = first; number < first + length; ++number)
      if (std::isfinite(values[number]))
        largest = std::max(largest, std::abs(values[number]));
    std::fill_n(&reaches[first], length, share * largest);
  }
  return reaches;
}

void Judge::start() {
  copy = makeCopy();
  MLIRContext *context = expected.front().getElementType().getContext();
  copy->inputs.emplace_back(IntegerType::get(context, 32), ArrayRef<int64_t>());
  if (copy->executable)
    baseline = runCopy(0).value_or(std::vector<Array>());
  for (const Array &output : baseline)
    reaches.emplace_back(holdsFloats(output) ? output.getNumNumbers() : 0);
  if (!baseline.empty())
    return;
  double share = 2 * copy->perturbation.coarsestEpsilon;
  emitWarning(UnknownLoc::get(context))
      << "the copy of the program that measures rounding does not run, perhaps "
         "for want of memory; "
      << llvm::formatv(
             "floats may differ by {0:E1} of the largest in their row", share)
             .str();
  for (const Array &output : expected)
    reaches.push_back(guessReaches(output, share));
}

bool Judge::sample() {
  if (!copy)
    start();
  if (baseline.empty() || samples == kMostSamples)
    return false;
  std::optional<std::vector<Array>> outputs = runCopy(++samples);
  for (size_t index = 0; outputs && index < reaches.size(); ++index) {
    if (reaches[index].empty())
      continue;
    Floats moved((*outputs)[index]), still(baseline[index]);
    for (auto [number, reach] : llvm::enumerate(reaches[index]))
      reach = std::max(reach, copy->perturbation.gain *
                                  getDistance(moved[number], still[number]));
  }
  return true;
}

static Comparison compareExactly(const Array &got, const Array &want) {
  Comparison comparison;
  for (int64_t number = 0; number < got.getNumNumbers(); ++number)
    if (got.getBits(number) != want.getBits(number) &&
        comparison.mismatches++ == 0)
      comparison.first = number;
  return comparison;
}

Comparison Judge::compare(size_t index, const Array &got) {
  if (got.getBytes() == expected[index].getBytes())
    return {};
  if (!holdsFloats(got))
    return compareExactly(got, expected[index]);

  Comparison comparison;
  Tolerance tolerance(expected[index]);
  Floats values(got), wanted(expected[index]);
  std::optional<Floats> precise;
  auto getReach = [&](int64_t number) {
    double reach = reaches.empty() ? 0 : reaches[index][number];
    if (!precise)
      return reach;
    double ownError = 2 * std::abs(wanted[number] - (*precise)[number]);
    double limit = kLargestOwnError * std::abs((*precise)[number]);
    return std::isfinite(ownError) ? std::max(reach, std::min(ownError, limit))
                                   : reach;
  };
  auto passes = [&](int64_t number) {
    double value = values[number], reach = getReach(number);
    if (!tolerance.accepts(value, wanted[number], reach) &&
        !(precise && tolerance.accepts(value, (*precise)[number], reach)))
      return false;
    if (double difference = std::abs(value - wanted[number]);
        std::isfinite(difference))
      comparison.largestDifference =
          std::max(comparison.largestDifference, difference);
    return true;
  };

  std::vector<int64_t> open;
  for (int64_t number = 0; number < got.getNumNumbers(); ++number)
    if (!passes(number))
      open.push_back(number);
  for (bool hasMore = true; hasMore && !open.empty();) {
    hasMore = sample();
    if (!precise && copy->isPrecise && !baseline.empty())
      precise.emplace(baseline[index]);
    llvm::erase_if(open, passes);
  }
  if (open.empty())
    return comparison;
  comparison.mismatches = open.size();
  comparison.first = open.front();
  comparison.tolerance =
      tolerance.get(wanted[open.front()], getReach(open.front()));
  return comparison;
}
