// Runs the plain loops, and decides which differences rounding explains.

#include "raddle/Check/Check.h"

#include "Rewrites.h"
#include "mlir/IR/Verifier.h"
#include "raddle/Check/PlainLoops.h"
#include "raddle/Host/Executable.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::raddle;

/// The share of an element's scale that any order of operations may cost.
constexpr double kSlackOfF64 = 0x1p-40;
constexpr double kSlackOfF32 = 0x1p-18;
constexpr double kSlackOfTF32 = 0x1p-8;
/// The device may round this many times as badly as the CPU was seen to.
constexpr double kRoundingFactor = 4;

static FailureOr<std::vector<Array>>
runLoops(ModuleOp loops, const CheckedCall &call, ArrayRef<Array> inputs) {
  ExecutableOptions options;
  options.optimize = true;
  std::unique_ptr<Executable> executable =
      Executable::create(loops, call.entry, options);
  if (!executable)
    return failure();
  Invocation invocation(*executable);
  std::vector<Array> outputs;
  if (failed(invocation.setArguments(inputs)) || failed(invocation.call()) ||
      failed(invocation.readOutputs(call.memrefArguments, outputs)))
    return failure();
  return outputs;
}

/// Returns no arrays if the program does not survive the change.
static std::vector<Array> runLoopsInF64(ModuleOp loops,
                                        const CheckedCall &call) {
  ScopedDiagnosticHandler silence(loops.getContext(), [](Diagnostic &) {});
  if (failed(widenFloats(loops)) || failed(verify(loops)))
    return {};
  std::vector<Array> inputs;
  for (const Array &input : call.inputs)
    inputs.push_back(widenFloats(input));
  return runLoops(loops, call, inputs).value_or(std::vector<Array>());
}

/// The median of the magnitudes that are finite and not zero. An element near
/// zero is judged by it, since it may be a difference of ordinary ones.
static double getTypicalMagnitude(const Array &array) {
  std::vector<double> magnitudes;
  for (int64_t number = 0; number < array.getNumNumbers(); ++number)
    if (double value = array.getFloat(number);
        std::isfinite(value) && value != 0)
      magnitudes.push_back(std::abs(value));
  if (magnitudes.empty())
    return 0;
  auto middle = magnitudes.begin() + (magnitudes.size() - 1) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

namespace {
struct Comparison {
  int64_t mismatches = 0;
  int64_t firstMismatch = 0;
  double toleranceAtFirst = 0;
  double largestDifference = 0;

  void addMismatch(int64_t number, double tolerance) {
    if (mismatches++ != 0)
      return;
    firstMismatch = number;
    toleranceAtFirst = tolerance;
  }
};

class FloatJudge {
public:
  /// `precise` is the same output in f64, where that is known.
  FloatJudge(const Array &expected, const Array *precise, bool allowTF32)
      : expected(expected), precise(precise),
        typical(getTypicalMagnitude(precise ? *precise : expected)) {
    auto &semantics =
        cast<FloatType>(expected.getNumberType()).getFloatSemantics();
    int precision = APFloat::semanticsPrecision(semantics);
    epsilon = std::ldexp(1.0, 1 - precision);
    smallest = std::ldexp(epsilon, APFloat::semanticsMinExponent(semantics));
    largest = APFloat::getLargest(semantics).convertToDouble();
    slack = expected.getNumberBits() == 64 ? kSlackOfF64 : kSlackOfF32;
    if (allowTF32)
      slack = kSlackOfTF32;
    if (precise)
      slack += kRoundingFactor * measureRounding();
  }

  Comparison compare(const Array &got) const {
    Comparison comparison;
    for (int64_t number = 0; number < got.getNumNumbers(); ++number) {
      double value = got.getFloat(number);
      double want = expected.getFloat(number);
      if (!accepts(value, want) &&
          !(precise && accepts(value, precise->getFloat(number))))
        comparison.addMismatch(number, getTolerance(want));
      else if (std::isfinite(value - want))
        comparison.largestDifference =
            std::max(comparison.largestDifference, std::abs(value - want));
    }
    return comparison;
  }

private:
  /// The CPU's worst error, as a share of its element's scale.
  double measureRounding() const {
    double worst = 0;
    for (int64_t number = 0; number < expected.getNumNumbers(); ++number) {
      double exact = precise->getFloat(number);
      double share = std::abs(expected.getFloat(number) - exact) /
                     (std::abs(exact) + typical);
      if (std::isfinite(share))
        worst = std::max(worst, share);
    }
    // Where the CPU's result is noise, it must not excuse every other one.
    return std::min(worst, kLargestRounding);
  }

  double getTolerance(double want) const {
    if (!std::isfinite(want))
      return 0;
    return (2 * epsilon + slack) * std::abs(want) + slack * typical +
           2 * smallest;
  }

  bool accepts(double value, double want) const {
    if (std::isnan(want))
      return std::isnan(value);
    if (std::abs(want) > largest)
      return value == std::copysign(INFINITY, want);
    return std::abs(value - want) <= getTolerance(want);
  }

  static constexpr double kLargestRounding = 0x1p-6;

  const Array &expected;
  const Array *precise;
  double typical;
  double epsilon;
  double smallest;
  double largest;
  double slack;
};
} // namespace

static Comparison compare(const Array &got, const Array &expected,
                          const Array *precise, bool allowTF32) {
  if (got.getBytes() == expected.getBytes())
    return {};
  if (isa<FloatType>(got.getNumberType()))
    return FloatJudge(expected, precise, allowTF32).compare(got);
  Comparison comparison;
  for (int64_t number = 0; number < got.getNumNumbers(); ++number)
    if (got.getBits(number) != expected.getBits(number))
      comparison.addMismatch(number, 0);
  return comparison;
}

static void reportMismatch(Location loc, StringRef name, const Array &got,
                           const Array &expected,
                           const Comparison &comparison) {
  int64_t element =
      comparison.firstMismatch / (got.getNumNumbers() / got.getNumElements());
  SmallVector<int64_t> position(got.getShape());
  int64_t rest = element;
  for (int64_t &index : llvm::reverse(position))
    index = std::exchange(rest, rest / index) % index;
  InFlightDiagnostic error = emitError(loc);
  error << name << " differs from the CPU's in " << comparison.mismatches
        << " of " << got.getNumNumbers() << " numbers: at [" << position
        << "] it is " << got.formatElement(element) << ", expected "
        << expected.formatElement(element);
  if (comparison.toleranceAtFirst > 0)
    error << llvm::formatv(" within {0:E1}", comparison.toleranceAtFirst).str();
}

FailureOr<double> raddle::checkOnCpu(ModuleOp source, const CheckedCall &call) {
  Location loc = source.lookupSymbol(call.entry)->getLoc();
  FailureOr<std::vector<Array>> expected;
  OwningOpRef<ModuleOp> spare;
  {
    ScopedDiagnosticHandler blame(loc.getContext(), [](Diagnostic &error) {
      error.attachNote(UnknownLoc::get(error.getLocation().getContext()))
          << "this is from the CPU's run for --check";
      return failure();
    });
    if (failed(bufferizeForCpu(source)) || failed(lowerToPlainLoops(source)))
      return failure();
    spare = source.clone();
    expected = runLoops(source, call, call.inputs);
    if (failed(expected))
      return failure();
  }

  std::optional<std::vector<Array>> precise;
  double largestDifference = 0;
  bool allMatch = true;
  for (auto [index, name, got, want] :
       llvm::enumerate(call.outputNames, call.outputs, *expected)) {
    if (got.getShape() != want.getShape())
      return emitError(loc)
             << name << " has shape " << formatShape(got.getShape())
             << ", but the CPU's has " << formatShape(want.getShape());
    Comparison comparison = compare(got, want, nullptr, call.allowTF32);
    if (comparison.mismatches != 0 && isa<FloatType>(got.getNumberType())) {
      if (!precise)
        precise = runLoopsInF64(*spare, call);
      if (!precise->empty() && (*precise)[index].getShape() == got.getShape())
        comparison = compare(got, want, &(*precise)[index], call.allowTF32);
    }
    largestDifference =
        std::max(largestDifference, comparison.largestDifference);
    if (comparison.mismatches != 0) {
      reportMismatch(loc, name, got, want, comparison);
      allMatch = false;
    }
  }
  if (!allMatch)
    return failure();
  return largestDifference;
}
