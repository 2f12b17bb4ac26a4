#include "Tuning.h"

#include "Commands.h"
#include "raddle/Output/PTX/LineInfo.h"
#include "raddle/Stages/Fused/Tuning.h"

using namespace mlir;
using namespace mlir::raddle;

void raddle::attachTuning(ModuleOp module, const TuningFile &file) {
  std::string name = getTuningAttrName(file.arch);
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
