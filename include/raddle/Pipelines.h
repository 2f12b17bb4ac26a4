// The compiler's stages, in the order that a program passes through them.

#ifndef RADDLE_PIPELINES_H
#define RADDLE_PIPELINES_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Pass/PassManager.h"

#include <string>

namespace mlir::raddle {

struct CompileOptions {
  /// A name from the table of chips.
  std::string arch = "sm_90a";
  /// Lets f32 contractions round their operands to TF32.
  bool allowTF32 = false;
  /// Sends every op down the plain route, unfused: a second opinion.
  bool plainRoute = false;
  /// Asked for each buffer whose space the program leaves open, with the type
  /// of its tensor. Where it is null or has no answer, Raddle chooses.
  bufferization::BufferizationOptions::DefaultMemorySpaceFn
      defaultMemorySpaceFn = nullptr;
};

struct Stage {
  /// The `--emit` value. The pipeline is `--raddle-<name>`.
  StringRef name;
  StringRef summary;
  void (*build)(OpPassManager &, const CompileOptions &);
};

ArrayRef<Stage> getStages();

/// Adds the stages from the first up to and including the one named `last`.
/// With any other name, running `pm` is an error.
void buildStagesUpTo(OpPassManager &pm, StringRef last,
                     const CompileOptions &options);

/// Registers `--raddle-<stage>`, which runs one stage, and
/// `--raddle-to-<stage>`, which runs all stages up to it.
void registerPipelines();

} // namespace mlir::raddle

#endif // RADDLE_PIPELINES_H
