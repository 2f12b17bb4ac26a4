#include "raddle/Output/Host/Codegen.h"

#include "raddle/Output/Host/Lowering.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace mlir;

/// Where the fast instruction selector gives up, the other one takes the rest
/// of the block, in quadratic time.
static void splitLongBlocks(llvm::Function &function) {
  constexpr unsigned kMaxInstructions = 256;
  SmallVector<llvm::Instruction *> starts;
  SmallVector<llvm::Instruction *> buffers;
  for (llvm::BasicBlock &block : function) {
    unsigned length = 0;
    for (llvm::Instruction &op : block) {
      if (auto *buffer = dyn_cast<llvm::AllocaInst>(&op);
          buffer && buffer->isStaticAlloca())
        buffers.push_back(buffer);
      else if (!isa<llvm::PHINode>(op) && ++length % kMaxInstructions == 0)
        starts.push_back(&op);
    }
  }
  // Only those of the first block are part of the frame.
  for (llvm::Instruction *buffer : llvm::reverse(buffers))
    if (buffer != &function.front().front())
      buffer->moveBefore(function.front().begin());
  for (llvm::Instruction *start : llvm::reverse(starts))
    start->getParent()->splitBasicBlock(start);
}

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
  if (!optimize)
    llvm::for_each(module, splitLongBlocks);
  return llvm::unwrap(error);
}
