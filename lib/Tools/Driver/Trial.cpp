#include "Trial.h"

#include "SparseValues.h"
#include "Tuning.h"
#include "mlir/IR/Verifier.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Stages/Sparse/Passes.h"
#include "raddle/Tools/Check/Check.h"
#include "raddle/Tools/Check/Perturb.h"
#include "raddle/Tools/Driver/Compilation.h"

#include <chrono>

using namespace mlir;
using namespace mlir::raddle;
using namespace std::chrono_literals;

/// A slow function is timed no longer than this, once it has three runs.
constexpr auto kEnoughTime = 300ms;

Trials::Trials(const Request &request, func::FuncOp function,
               std::vector<Array> inputs, raddle_runtime::Device &device)
    : request(request), function(function), inputs(std::move(inputs)),
      device(device) {
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<MemRefType>(type))
      memrefArguments.push_back(
          countFlatArrays(function.getArgumentTypes().take_front(index)));
}

/// It runs on the device, since the CPU would take hours at the sizes that are
/// worth tuning.
PerturbedCopy Trials::makePerturbedCopy() {
  ScopedDiagnosticHandler silence(function.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> module = function->getParentOfType<ModuleOp>().clone();
  PerturbedCopy copy{nullptr, inputs, memrefArguments, {}};
  if (succeeded(runStages(*module, "input", request.options))) {
    copy.perturbation =
        perturb(*module, Freedoms(request.options, /*runsInOrder=*/false));
    if (succeeded(verify(*module)))
      copy.executable = compileForDevice(*module, function.getName(),
                                         request.options, device);
  }
  return copy;
}

LogicalResult Trials::check(std::vector<Array> outputs) {
  auto getName = [](size_t index) { return "output " + std::to_string(index); };
  if (!judge) {
    judge.emplace(std::move(outputs), [this] { return makePerturbedCopy(); });
    if (!request.check)
      return success();
    if (llvm::any_of(function.getArgumentTypes(), isSparse) ||
        llvm::any_of(function.getResultTypes(), isSparse))
      return reportError(
          "with sparse arguments or results, use `raddle run --check`");
    OwningOpRef<ModuleOp> copy = function->getParentOfType<ModuleOp>().clone();
    if (failed(forgetSparsity(*copy)))
      return failure();
    auto names =
        llvm::map_to_vector(llvm::seq(judge->getExpected().size()), getName);
    return checkOnCpu(*copy, {function.getName(), inputs, memrefArguments,
                              judge->getExpected(), names, request.options});
  }
  for (auto [index, got, want] :
       llvm::enumerate(outputs, judge->getExpected())) {
    if (got.getShape() != want.getShape())
      return reportError(getName(index) +
                         " differs in shape from the untuned one");
    Comparison comparison = judge->compare(index, got);
    if (comparison.mismatches == 0)
      continue;
    int64_t at =
        comparison.first / (got.getNumNumbers() / got.getNumElements());
    return reportError("element " + Twine(at) + " of " + getName(index) +
                       " is " + got.formatElement(at) + ", but " +
                       want.formatElement(at) + " untuned");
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
