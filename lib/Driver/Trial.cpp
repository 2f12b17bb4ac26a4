#include "Trial.h"

#include "Process.h"
#include "SparseValues.h"
#include "Tuning.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Check/Check.h"
#include "raddle/Driver/Compilation.h"
#include "raddle/Sparse/Passes.h"

#include <chrono>

using namespace mlir;
using namespace mlir::raddle;
using namespace std::chrono_literals;

/// A slow function is timed no longer than this, once it has three runs.
constexpr auto kEnoughTime = 300ms;

static double getEpsilon(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    type = complex.getElementType();
  auto number = dyn_cast<FloatType>(type);
  return number ? std::ldexp(2.0, -int(number.getFPMantissaWidth())) : 0;
}

/// Another order of sums can flip a rounding to the narrowest type that the
/// program computes. Types that it only reads do not count.
static double chooseTolerance(ModuleOp module, bool allowTF32) {
  double tolerance = allowTF32 ? 0x1p-8 : 0x1p-13;
  module.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      tolerance =
          std::max(tolerance, 2 * getEpsilon(getElementTypeOrSelf(type)));
  });
  return tolerance;
}

Trials::Trials(const Request &request, func::FuncOp function,
               std::vector<Array> inputs, raddle_runtime::Device &device)
    : request(request), function(function), inputs(std::move(inputs)),
      device(device),
      tolerance(chooseTolerance(function->getParentOfType<ModuleOp>(),
                                request.options.allowTF32)) {
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<MemRefType>(type))
      memrefArguments.push_back(
          countFlatArrays(function.getArgumentTypes().take_front(index)));
}

/// The geometric mean of the magnitudes, which a few huge ones hardly move.
static double getTypicalMagnitude(const Array &array) {
  constexpr int64_t kSamples = 4099;
  double logarithms = 0;
  int64_t count = 0;
  for (int64_t at = 0; at < array.getNumNumbers();
       at += 1 + array.getNumNumbers() / kSamples) {
    if (double number = array.getFloat(at); std::isnormal(number)) {
      logarithms += std::log(std::abs(number));
      ++count;
    }
  }
  return count ? std::exp(logarithms / count) : 0;
}

/// Returns the first element that is too far off.
static std::optional<int64_t>
findDifference(const Array &got, const Array &want, double tolerance) {
  if (got.getBytes() == want.getBytes())
    return std::nullopt;
  bool isFloat = isa<FloatType>(want.getNumberType());
  double typical = isFloat ? getTypicalMagnitude(want) : 0;
  for (int64_t at = 0; at < want.getNumNumbers(); ++at) {
    if (got.getBits(at) == want.getBits(at))
      continue;
    if (isFloat) {
      double a = got.getFloat(at);
      double b = want.getFloat(at);
      if ((std::isnan(a) && std::isnan(b)) ||
          (std::isfinite(b) &&
           std::abs(a - b) <= tolerance * (std::abs(b) + typical)))
        continue;
    }
    return at / (want.getNumNumbers() / want.getNumElements());
  }
  return std::nullopt;
}

LogicalResult Trials::check(std::vector<Array> outputs) {
  auto getName = [](size_t index) { return "output " + std::to_string(index); };
  if (!expected) {
    expected = std::move(outputs);
    if (!request.check)
      return success();
    if (llvm::any_of(function.getArgumentTypes(), isSparse) ||
        llvm::any_of(function.getResultTypes(), isSparse))
      return reportError(
          "with sparse arguments or results, use `raddle run --check`");
    OwningOpRef<ModuleOp> copy = function->getParentOfType<ModuleOp>().clone();
    if (failed(forgetSparsity(*copy)))
      return failure();
    auto names = llvm::map_to_vector(llvm::seq(expected->size()), getName);
    return checkOnCpu(*copy, {function.getName(), inputs, memrefArguments,
                              *expected, names, request.options.allowTF32});
  }
  for (auto [index, got, want] : llvm::enumerate(outputs, *expected)) {
    if (got.getShape() != want.getShape())
      return reportError(getName(index) +
                         " differs in shape from the untuned one");
    if (std::optional<int64_t> at = findDifference(got, want, tolerance))
      return reportError("element " + Twine(*at) + " of " + getName(index) +
                         " is " + got.formatElement(*at) + ", but " +
                         want.formatElement(*at) + " untuned");
  }
  return success();
}

FailureOr<Trials::Times> Trials::time(Invocation &invocation) {
  std::map<std::string, std::vector<double>> samples;
  auto start = std::chrono::steady_clock::now();
  for (unsigned run = 0; run < request.timedRuns; ++run) {
    if (run >= 3 && std::chrono::steady_clock::now() - start > kEnoughTime)
      break;
    size_t earlier = device.getCounters().launches.size();
    device.recordLaunches(true);
    bool ran = succeeded(report(device.flushCache(), function.getLoc())) &&
               succeeded(invocation.call()) && succeeded(invocation.wait());
    device.recordLaunches(false);
    if (!ran)
      return failure();
    for (const auto &launch :
         llvm::drop_begin(device.getCounters().launches, earlier)) {
      samples[launch.kernel].resize(run + 1);
      samples[launch.kernel].back() += launch.microseconds;
    }
  }
  Times medians;
  for (auto &[kernel, times] : samples) {
    llvm::sort(times);
    medians[kernel] = times[times.size() / 2];
  }
  return medians;
}

FailureOr<Trials::Times> Trials::run(const TuningFile &schedules) {
  OwningOpRef<ModuleOp> module = function->getParentOfType<ModuleOp>().clone();
  attachTuning(*module, schedules);
  std::unique_ptr<Executable> executable =
      compileForDevice(*module, function.getName(), request.options, device);
  if (!executable)
    return failure();
  setActivity("running on " + device.describe());
  Invocation invocation(*executable);
  std::vector<Array> outputs;
  if (failed(invocation.setArguments(inputs)) || failed(invocation.call()) ||
      failed(invocation.wait()) ||
      failed(invocation.readOutputs(memrefArguments, outputs)) ||
      failed(check(std::move(outputs))))
    return failure();
  return request.verify ? Times() : time(invocation);
}
