#include "raddle/Host/Codegen.h"

#include "raddle/Host/Lowering.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/Module.h"

using namespace mlir;

llvm::Error raddle::prepareForCodegen(llvm::Module &module,
                                      llvm::TargetMachine &machine,
                                      bool optimize) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration() ||
        function.getName().split('.').first == kEntrySymbol)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.setComdat(nullptr);
    function.setName("raddle." + function.getName().str());
  }
  // The quick pipeline only dissolves the memref descriptors, on which the fast
  // instruction selector would give up.
  const char *pipeline =
      optimize ? "default<O2>" : "globaldce,function(instsimplify,adce)";
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(llvm::wrap(&module), pipeline,
                    reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  return llvm::unwrap(error);
}
