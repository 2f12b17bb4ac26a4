#include "raddle/Output/PTX/LineInfo.h"

#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

constexpr StringLiteral kLineInfoAttr = "raddle.line_info";

void raddle::requestLineInfo(ModuleOp module) {
  module->setAttr(kLineInfoAttr, UnitAttr::get(module.getContext()));
}

OwningOpRef<ModuleOp> raddle::copyWithLineInfo(gpu::GPUModuleOp kernels) {
  Operation *program = kernels->getParentOp();
  if (!program || !program->hasAttr(kLineInfoAttr))
    return nullptr;
  OwningOpRef<ModuleOp> copy = ModuleOp::create(kernels.getLoc());
  copy->push_back(kernels.clone());
  // Of an inlined op's places, its own is the one to show.
  copy->walk([](Operation *op) {
    auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
    if (place &&
        !op->getLoc()->findInstanceOf<FusedLocWith<LLVM::DILocalScopeAttr>>())
      op->setLoc(place);
  });
  // Any more than directives makes ptxas give up optimising.
  PassManager pm(kernels.getContext());
  pm.addPass(LLVM::createDIScopeForLLVMFuncOpPass(
      {LLVM::DIEmissionKind::DebugDirectivesOnly}));
  return succeeded(pm.run(*copy)) ? std::move(copy) : nullptr;
}

std::string raddle::respellFileNames(StringRef ptx) {
  std::string result;
  for (StringRef line : llvm::split(ptx, '\n')) {
    if (line.ltrim().starts_with(".file")) {
      while (!line.empty()) {
        if (line.consume_front("\\\"")) {
          result += '\'';
        } else if (line.consume_front("\\\\")) {
          result += '/';
        } else {
          result += line.front();
          line = line.drop_front();
        }
      }
    }
    result += line;
    result += '\n';
  }
  result.pop_back();
  return result;
}
