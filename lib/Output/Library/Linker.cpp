#include "Linker.h"

#include "lld/Common/Driver.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "raddle/Core/Support/MemoryFile.h"
#include "raddle/Output/Host/Codegen.h"
#include "raddle/Output/Host/Lowering.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::raddle;

LLD_HAS_DRIVER(elf)

extern "C" const char raddleLibraryRuntimeBegin[], raddleLibraryRuntimeEnd[];

/// Code reaches data by offsets of 32 bits.
constexpr size_t kMostDataBytes = 2'000'000'000;

namespace {
class Linker {
public:
  explicit Linker(const LibraryContents &contents);
  LogicalResult link(raw_ostream &os);

private:
  /// Adds an argument: `option`, then the path of a file with these bytes.
  LogicalResult addFile(StringRef bytes, StringRef option = {});
  LogicalResult addObject(llvm::Module &module);
  LogicalResult addForm(size_t form);
  LogicalResult addData();
  LogicalResult runLld(raw_ostream &os);
  LogicalResult reportFailure(StringRef log);

  const LibraryContents &contents;
  Location loc;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::vector<std::string> arguments;
  std::vector<MemoryFile> files;
};
} // namespace

Linker::Linker(const LibraryContents &contents)
    : contents(contents), loc(contents.forms.front()->getLoc()) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  // For the oldest processor, since the library may run on another machine.
  machine.reset(llvm::TargetRegistry::lookupTarget(triple, error)
                    ->createTargetMachine(triple, "", "", {}, llvm::Reloc::PIC_,
                                          std::nullopt,
                                          llvm::CodeGenOptLevel::None));
}

static std::string nameEntry(size_t form, size_t function) {
  return llvm::formatv("{0}.{1}.{2}", kEntrySymbol, form, function);
}

LogicalResult Linker::addFile(StringRef bytes, StringRef option) {
  llvm::Expected<MemoryFile> file = MemoryFile::create(bytes);
  if (!file)
    return emitError(loc) << "cannot make a file for the linker: "
                          << llvm::toString(file.takeError());
  arguments.push_back(option.str() + file->getPath());
  files.push_back(std::move(*file));
  return success();
}

LogicalResult Linker::addObject(llvm::Module &module) {
  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager backEnd;
  if (machine->addPassesToEmitFile(backEnd, stream, nullptr,
                                   llvm::CodeGenFileType::ObjectFile))
    return emitError(loc, "this LLVM cannot write object files");
  backEnd.run(module);
  return addFile(object);
}

LogicalResult Linker::addForm(size_t form) {
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(contents.forms[form], context, "host");
  if (!code)
    return failure();
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  if (llvm::Error error = prepareForCodegen(*code, *machine, false))
    return emitError(loc, llvm::toString(std::move(error)));
  for (size_t function = 0; function < contents.numFunctions; ++function)
    code->getFunction(getEntrySymbol(function))
        ->setName(nameEntry(form, function));
  return addObject(*code);
}

/// Defines what gpu-runtime/library/Module.cpp declares.
LogicalResult Linker::addData() {
  llvm::Module data("data", context);
  data.setTargetTriple(machine->getTargetTriple());
  data.setDataLayout(machine->createDataLayout());
  auto define = [&](StringRef name, llvm::Constant *value) {
    auto *global = cast<llvm::GlobalVariable>(
        data.getOrInsertGlobal(name, value->getType()));
    global->setInitializer(value);
    global->setConstant(true);
  };
  auto *pointer = llvm::PointerType::get(context, 0);
  auto addressOf = [&](StringRef name) -> llvm::Constant * {
    return data.getOrInsertGlobal(name, pointer);
  };

  SmallVector<llvm::Constant *> entries;
  for (size_t form = 0; form < contents.forms.size(); ++form)
    for (size_t function = 0; function < contents.numFunctions; ++function)
      entries.push_back(addressOf(nameEntry(form, function)));
  define("raddleEntries",
         llvm::ConstantArray::get(llvm::ArrayType::get(pointer, entries.size()),
                                  entries));
  define("raddleSignatures",
         llvm::ConstantDataArray::getString(context, contents.signatures));
  define("raddleSignaturesHash",
         llvm::ConstantInt::get(llvm::Type::getInt64Ty(context),
                                contents.signaturesHash));
  define("raddleTables",
         llvm::ConstantDataArray::getString(context, contents.image.tables));

  // lld takes the weights as they are, and names them after their file.
  arguments.emplace_back("--format=binary");
  if (failed(addFile(contents.image.weights)))
    return failure();
  std::string symbol = "_binary_" + arguments.back() + "_start";
  std::ranges::replace_if(symbol, std::not_fn(llvm::isAlnum), '_');
  define("raddleWeights", addressOf(symbol));
  arguments.emplace_back("--format=elf");
  return addObject(data);
}

/// The file of a part of the C library, which this process has too.
static std::string findSystemLibrary(const char *name) {
  link_map *object = nullptr;
  if (void *handle = dlopen(name, RTLD_LAZY))
    dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&object));
  return object ? object->l_name : name;
}

LogicalResult Linker::reportFailure(StringRef log) {
  return emitError(loc) << "cannot link the library: " << log.trim();
}

/// lld gives its output a name by renaming, for which it needs a folder, unless
/// the output is standard output. So that is a file in memory meanwhile.
LogicalResult Linker::runLld(raw_ostream &os) {
  llvm::Expected<MemoryFile> library = MemoryFile::create();
  if (!library)
    return reportFailure(llvm::toString(library.takeError()));
  std::string log;
  llvm::raw_string_ostream messages(log);
  auto pointers =
      llvm::map_to_vector(arguments, std::mem_fn(&std::string::c_str));

  llvm::outs().flush();
  int standardOutput = dup(STDOUT_FILENO);
  dup2(library->getDescriptor(), STDOUT_FILENO);
  lld::Result result =
      lld::lldMain(pointers, messages, messages, {{lld::Gnu, &lld::elf::link}});
  llvm::outs().flush();
  std::error_code error = llvm::outs().error();
  llvm::outs().clear_error();
  dup2(standardOutput, STDOUT_FILENO);
  close(standardOutput);

  if (result.retCode != 0 || error)
    return reportFailure(error ? error.message() : log);
  os << library->read();
  return success();
}

LogicalResult Linker::link(raw_ostream &os) {
  if (contents.image.tables.size() + contents.image.weights.size() >
      kMostDataBytes)
    return emitError(loc, "a library holds at most 2 GB of weights and "
                          "kernels; make the weights arguments");
  std::string symbol = contents.symbol.str();
  arguments = {"ld.lld",
               "--shared",
               "--no-demangle",
               "--gc-sections",
               "--eh-frame-hdr",
               "--strip-all",
               "--threads=1",
               "--soname=" + contents.fileName.str(),
               "--defsym=" + symbol + "=raddleGetLibrary",
               "--output=-"};
  // The user's own are found where the library is linked or loaded.
  if (!contents.callsUser)
    arguments.emplace_back("--no-undefined");
  if (failed(addFile("{ global: " + symbol + "; local: *; };",
                     "--version-script=")) ||
      failed(addFile(
          StringRef(raddleLibraryRuntimeBegin,
                    raddleLibraryRuntimeEnd - raddleLibraryRuntimeBegin))))
    return failure();
  for (size_t form = 0; form < contents.forms.size(); ++form)
    if (failed(addForm(form)))
      return failure();
  if (failed(addData()))
    return failure();
  for (const char *name : {LIBM_SO, LIBC_SO, LD_SO})
    arguments.push_back(findSystemLibrary(name));
  return runLld(os);
}

LogicalResult raddle::linkLibrary(const LibraryContents &contents,
                                  raw_ostream &os) {
  return Linker(contents).link(os);
}
