#include "Tuning.h"

#include "Commands.h"
#include "Process.h"
#include "raddle/Analysis/Checks.h"
#include "raddle/Analysis/Choices.h"
#include "raddle/Analysis/Formula.h"
#include "raddle/Target/LineInfo.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::raddle;

/// The module's attribute for one chip: schedules, by their kernels' keys.
static std::string getAttrName(StringRef arch) {
  return ("raddle.tuning." + arch).str();
}

SmallVector<func::FuncOp> raddle::getTunableKernels(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp kernel) {
        return isFusedKernel(kernel) && !getSchedule(kernel);
      });
}

std::string raddle::getKernelKey(func::FuncOp kernel,
                                 const CompileOptions &options) {
  OwningOpRef<func::FuncOp> nameless = kernel.clone();
  nameless->setName("kernel");
  // Other kernels decide these marks, and they do not change what a schedule is
  // worth.
  nameless->walk([](Operation *op) {
    op->removeAttr(kExactAttr);
    op->removeAttr(kCheckedAttr);
  });
  std::string text = options.allowTF32 ? "tf32 " : "";
  llvm::raw_string_ostream os(text);
  nameless->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true,
                         /*Width=*/16);
}

void raddle::attachTuning(ModuleOp module, const TuningFile &file) {
  std::string name = getAttrName(file.arch);
  NamedAttrList schedules(module->getAttrOfType<DictionaryAttr>(name));
  for (const auto &[key, kernel] : file.kernels)
    schedules.set(key, kernel.schedule);
  module->setAttr(name, schedules.getDictionary(module.getContext()));
}

LogicalResult raddle::attachRequest(ModuleOp module, const Request &request,
                                    ArrayRef<std::string> arches) {
  if (request.lineInfo)
    requestLineInfo(module);
  for (const std::string &path : request.tuningFiles) {
    FailureOr<TuningFile> file =
        TuningFile::read(path, arches, module.getContext());
    if (failed(file))
      return failure();
    attachTuning(module, *file);
  }
  return success();
}

void raddle::applyTuning(ModuleOp module, const CompileOptions &options) {
  auto schedules = dyn_cast_or_null<DictionaryAttr>(
      module->removeAttr(getAttrName(options.arch)));
  if (!schedules || schedules.empty())
    return;
  bool applied = false;
  for (func::FuncOp kernel : getTunableKernels(module)) {
    if (auto schedule =
            schedules.getAs<ScheduleAttr>(getKernelKey(kernel, options))) {
      kernel->setAttr(kScheduleAttr, schedule);
      applied = true;
    }
  }
  if (!applied)
    llvm::WithColor::warning(messages(), "raddle")
        << "the tuning file has no kernel of this program: it was made for "
           "other code, sizes or options, or by another version\n";
}
