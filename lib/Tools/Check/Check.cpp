// Runs the plain loops, and reports the differences that rounding cannot
// explain.

#include "raddle/Tools/Check/Check.h"

#include "Rewrites.h"
#include "Snapshots.h"
#include "mlir/IR/Verifier.h"
#include "raddle/Tools/Check/Judge.h"
#include "raddle/Tools/Check/Perturb.h"
#include "raddle/Tools/Check/PlainLoops.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

static LogicalResult lowerLinalg(ModuleOp module) {
  return success(succeeded(bufferizeLinalg(module)) &&
                 succeeded(serializeLaunches(module)) &&
                 succeeded(lowerToPlainLoops(module)));
}

static std::unique_ptr<Executable> compileLoops(ModuleOp loops,
                                                StringRef entry) {
  ExecutableOptions options;
  options.optimize = true;
  return Executable::create(loops, entry, options);
}

static FailureOr<std::vector<Array>> runAsWritten(ModuleOp module,
                                                  const CheckedCall &call) {
  if (failed(lowerLinalg(module)))
    return failure();
  std::unique_ptr<Executable> executable = compileLoops(module, call.entry);
  if (!executable)
    return failure();
  Invocation invocation(*executable);
  std::vector<Array> outputs;
  if (failed(invocation.setArguments(call.inputs)) ||
      failed(invocation.call()) ||
      failed(invocation.readOutputs(call.memrefArguments, outputs)))
    return failure();
  return outputs;
}

/// In f64, if the program survives that change.
static PerturbedCopy makePerturbedCopy(ModuleOp module,
                                       const CheckedCall &call) {
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  PerturbedCopy copy;
  copy.perturbation =
      perturb(module, Freedoms(call.options, /*runsInOrder=*/true));
  if (failed(verify(module)) || failed(lowerLinalg(module)))
    return copy;
  OwningOpRef<ModuleOp> wide = module.clone();
  copy.isPrecise = succeeded(widenFloats(*wide)) && succeeded(verify(*wide));
  copy.executable = compileLoops(copy.isPrecise ? *wide : module, call.entry);
  for (const Array &input : call.inputs)
    copy.inputs.push_back(copy.isPrecise ? widenFloats(input) : input);
  copy.memrefArguments.assign(call.memrefArguments);
  return copy;
}

static void reportMismatch(Location loc, StringRef name, const Array &got,
                           const Array &expected,
                           const Comparison &comparison) {
  int64_t element =
      comparison.first / (got.getNumNumbers() / got.getNumElements());
  SmallVector<int64_t> position(got.getShape());
  int64_t rest = element;
  for (int64_t &index : llvm::reverse(position))
    index = std::exchange(rest, rest / index) % index;
  InFlightDiagnostic error = emitError(loc);
  error << name << " differs from the CPU's in " << comparison.mismatches
        << " of " << got.getNumNumbers() << " numbers: at [" << position
        << "] it is " << got.formatElement(element) << ", expected "
        << expected.formatElement(element);
  if (comparison.tolerance > 0)
    error << llvm::formatv(" within {0:E1}", comparison.tolerance).str();
}

FailureOr<double> raddle::checkOnCpu(ModuleOp source, const CheckedCall &call) {
  Location loc = source.lookupSymbol(call.entry)->getLoc();
  FailureOr<std::vector<Array>> expected;
  OwningOpRef<ModuleOp> spare;
  {
    ScopedDiagnosticHandler blame(loc.getContext(), [](Diagnostic &error) {
      // The device's compilation has given the warnings.
      if (error.getSeverity() == DiagnosticSeverity::Warning)
        return success();
      error.attachNote(UnknownLoc::get(error.getLocation().getContext()))
          << "this is from the CPU's run for --check";
      return failure();
    });
    if (failed(prepareLaunches(source)) || failed(takeSnapshots(source)) ||
        failed(convertToLinalg(source, /*keepsProducts=*/false)))
      return failure();
    spare = source.clone();
    expected = runAsWritten(source, call);
    if (failed(expected))
      return failure();
  }

  Judge judge(std::move(*expected),
              [&] { return makePerturbedCopy(*spare, call); });
  double largestDifference = 0;
  bool allMatch = true;
  for (auto [index, name, got, want] :
       llvm::enumerate(call.outputNames, call.outputs, judge.getExpected())) {
    if (got.getShape() != want.getShape())
      return emitError(loc)
             << name << " has shape " << formatShape(got.getShape())
             << ", but the CPU's has " << formatShape(want.getShape());
    Comparison comparison = judge.compare(index, got);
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
