#include "raddle/Output/Library/Library.h"

#include "Exports.h"
#include "Linker.h"
#include "gpu-runtime/library/NarrowFloats.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Output/Host/Lowering.h"
#include "raddle/Output/Host/OwnNames.h"
#include "raddle/Output/PTX/Serialize.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "raddle/Stages/RunStages.h"
#include "raddle/Stages/Sparse/PatternArguments.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::FloatFormat;
using raddle_runtime::Form;

static_assert(int(FloatFormat::BF16) == APFloat::S_BFloat &&
              int(FloatFormat::F8E5M2) == APFloat::S_Float8E5M2 &&
              int(FloatFormat::F8E4M3FN) == APFloat::S_Float8E4M3FN);

/// Each has the least shared memory of the chips from itself on. The first
/// keeps later chips from falling to code without Ampere's instructions.
constexpr std::array kPortableChips = {"sm_86", "sm_75"};

StringRef raddle::getLibraryStem(StringRef fileName) {
  StringRef stem = fileName.substr(0, fileName.rfind(".so"));
  if (stem.size() == fileName.size())
    stem = fileName.rsplit('.').first;
  if (stem != "lib")
    stem.consume_front("lib");
  return stem;
}

namespace {
class LibraryBuilder {
public:
  LibraryBuilder(ModuleOp source, ArrayRef<Export> exports,
                 CompileOptions options)
      : source(source), exports(exports), options(std::move(options)) {}

  LogicalResult addForm(const Chip &chip, bool withCubins);
  bool serves(const Chip &chip) const;
  LogicalResult write(StringRef fileName, raw_ostream &code,
                      raw_ostream &header);

private:
  ModuleOp source;
  ArrayRef<Export> exports;
  CompileOptions options;
  raddle_runtime::Image image;
  std::vector<OwningOpRef<ModuleOp>> hostCode;
  /// The forms' weights may point into these.
  std::deque<HostTables> tables;
};
} // namespace

/// The most that any launch asks for.
static int64_t countSharedBytes(ModuleOp module, const Chip &chip) {
  int64_t most = 0;
  module.walk([&](gpu::LaunchFuncOp launch) {
    if (Value bytes = launch.getDynamicSharedMemorySize())
      most =
          std::max(most, getConstantIntValue(bytes).value_or(chip.sharedBytes));
  });
  return most;
}

LogicalResult LibraryBuilder::addForm(const Chip &chip, bool withCubins) {
  ModuleOp module = *hostCode.emplace_back(source.clone());
  options.arch = chip.name;
  if (failed(runStages(module, kLastKernelStage, options)))
    return failure();
  Form &form = image.forms.emplace_back(Form{chip.name.str(), chip.capability,
                                             chip.isExclusive(),
                                             countSharedBytes(module, chip)});
  HostTables &host = tables.emplace_back();
  if (failed(serializeKernels(module, chip, withCubins, host.program.modules)))
    return failure();

  SmallVector<StringRef> names;
  image.functions.clear();
  // Before announceResults declares functions of the runtime's.
  prefixDefinedFunctions(module);
  SymbolTable symbols(module);
  DenseSet<StringAttr> called = findCalledFunctions(module);
  for (const Export &exported : exports) {
    auto function =
        symbols.lookup<func::FuncOp>(getPrefixedName(exported.name));
    image.functions.push_back(
        getSignature(exported, function.getFunctionType()));
    // What it returns to another function is no result of the library's.
    if (!called.contains(function.getNameAttr()))
      announceResults(symbols, function);
    names.push_back(function.getName());
  }
  if (failed(lowerHostCode(module, names, host)))
    return failure();
  form.tables = std::move(host.program);
  for (const Site &site : host.sites)
    form.sites.push_back({formatSite(site.loc), site.message.str()});
  return success();
}

bool LibraryBuilder::serves(const Chip &chip) const {
  return llvm::any_of(image.forms, [&](const Form &form) {
    return !form.isExclusive && form.capability <= chip.capability &&
           form.sharedBytes <= chip.sharedBytes;
  });
}

LogicalResult LibraryBuilder::write(StringRef fileName, raw_ostream &code,
                                    raw_ostream &header) {
  raddle_runtime::ImageWriter bytes;
  transfer(bytes, image);
  std::string signatures = formatAsJSON(exports);
  uint64_t hash = llvm::xxh3_64bits(signatures);
  StringRef stem = getLibraryStem(fileName);
  writeHeader(header, stem, exports, hash);
  return linkLibrary(
      {llvm::map_to_vector(hostCode, [](auto &module) { return *module; }),
       exports.size(), bytes, signatures, hash, fileName,
       getLibrarySymbol(stem),
       llvm::any_of(source.getOps<func::FuncOp>(),
                    [](auto function) { return function.isExternal(); })},
      code);
}

LogicalResult raddle::emitLibrary(ModuleOp module, StringRef fileName,
                                  CompileOptions options,
                                  const LibraryOptions &library,
                                  raw_ostream &code, raw_ostream &header) {
  if (isCompiled(module))
    return emitError((*module.getOps<gpu::GPUModuleOp>().begin()).getLoc(),
                     "a library is compiled for each chip, so it needs the "
                     "program from before its kernels were made");
  FailureOr<std::vector<Export>> exports = findExports(module);
  if (failed(exports))
    return failure();
  SymbolTable symbols(module);
  for (const Export &exported : *exports)
    if (exported.takesPatterns())
      distrustPatterns(symbols.lookup<func::FuncOp>(exported.name));
  auto chips = library.arches.empty()
                   ? llvm::to_vector(llvm::map_range(kUsualChips, findChip))
                   : llvm::to_vector(llvm::map_range(library.arches, findChip));
  // The runtime takes the first form that fits, and the table goes by age.
  llvm::sort(chips, std::greater());

  LibraryBuilder builder(module, *exports, std::move(options));
  for (const Chip *chip : chips)
    if (failed(builder.addForm(*chip, !library.omitCubins)))
      return failure();
  for (const Chip *chip : llvm::map_range(kPortableChips, findChip))
    if (!library.omitPortable && !builder.serves(*chip) &&
        failed(builder.addForm(*chip, /*withCubins=*/false)))
      return failure();
  return builder.write(fileName, code, header);
}
