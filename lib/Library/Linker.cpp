#include "Linker.h"

#include "lld/Common/Driver.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "raddle/Host/Codegen.h"
#include "raddle/Host/Lowering.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

using namespace mlir;
using namespace mlir::raddle;
namespace fs = llvm::sys::fs;

LLD_HAS_DRIVER(elf)

extern "C" const char raddleLibraryRuntimeBegin[], raddleLibraryRuntimeEnd[];

/// Code reaches data by offsets of 32 bits.
constexpr size_t kMostDataBytes = 2'000'000'000;

namespace {
class Linker {
public:
  Linker(const LibraryContents &contents, StringRef folder);
  LogicalResult link(raw_ostream &os);

private:
  LogicalResult write(StringRef name, StringRef bytes);
  LogicalResult addObject(llvm::Module &module, const Twine &name);
  LogicalResult addForm(size_t form);
  LogicalResult addData();
  LogicalResult reportFailure(StringRef log);
  std::string getPath(const Twine &name) const {
    return (folder + "/" + name).str();
  }

  const LibraryContents &contents;
  Location loc;
  StringRef folder;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::vector<std::string> arguments;
};
} // namespace

Linker::Linker(const LibraryContents &contents, StringRef folder)
    : contents(contents), loc(contents.forms.front()->getLoc()),
      folder(folder) {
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

LogicalResult Linker::write(StringRef name, StringRef bytes) {
  std::error_code error;
  llvm::raw_fd_ostream file(getPath(name), error);
  if (!error) {
    file << bytes;
    file.close();
    error = file.error();
    file.clear_error();
  }
  if (error)
    return emitError(loc) << "cannot write " << getPath(name) << ": "
                          << error.message();
  return success();
}

LogicalResult Linker::addObject(llvm::Module &module, const Twine &name) {
  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager backEnd;
  if (machine->addPassesToEmitFile(backEnd, stream, nullptr,
                                   llvm::CodeGenFileType::ObjectFile))
    return emitError(loc, "this LLVM cannot write object files");
  backEnd.run(module);
  arguments.push_back(getPath(name));
  return write(name.str(), object);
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
  return addObject(*code, "form" + Twine(form) + ".o");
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
  std::string weights = getPath("weights");
  std::string symbol = "_binary_" + weights + "_start";
  std::ranges::replace_if(symbol, std::not_fn(llvm::isAlnum), '_');
  define("raddleWeights", addressOf(symbol));
  llvm::append_values(arguments, "--format=binary", weights, "--format=elf");
  return success(succeeded(write("weights", contents.image.weights)) &&
                 succeeded(addObject(data, "data.o")));
}

/// The file of a part of the C library, which this process has too.
static std::string findSystemLibrary(const char *name) {
  link_map *object = nullptr;
  if (void *handle = dlopen(name, RTLD_LAZY))
    dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&object));
  return object ? object->l_name : name;
}

LogicalResult Linker::reportFailure(StringRef log) {
  for (auto function : ModuleOp(contents.forms[0]).getOps<LLVM::LLVMFuncOp>())
    if (log.contains(("undefined symbol: " + function.getName() + "\n").str()))
      return emitError(function.getLoc())
             << "function '" << function.getName()
             << "' is called but not defined; a library can call only libc and "
                "libm";
  return emitError(loc) << "cannot link the library: " << log.trim();
}

LogicalResult Linker::link(raw_ostream &os) {
  if (contents.image.tables.size() + contents.image.weights.size() >
      kMostDataBytes)
    return emitError(loc, "a library holds at most 2 GB of weights and "
                          "kernels; make the weights arguments");
  std::string symbol = contents.symbol.str();
  arguments = {"ld.lld",
               "--shared",
               "--no-undefined",
               "--no-demangle",
               "--gc-sections",
               "--eh-frame-hdr",
               "--strip-all",
               "--threads=1",
               "--soname=" + contents.fileName.str(),
               "--defsym=" + symbol + "=raddleGetLibrary",
               "--version-script=" + getPath("exports"),
               "--output=" + getPath("library"),
               getPath("runtime.o")};
  for (size_t form = 0; form < contents.forms.size(); ++form)
    if (failed(addForm(form)))
      return failure();
  if (failed(addData()) ||
      failed(write("exports", "{ global: " + symbol + "; local: *; };")) ||
      failed(write("runtime.o", StringRef(raddleLibraryRuntimeBegin,
                                          raddleLibraryRuntimeEnd -
                                              raddleLibraryRuntimeBegin))))
    return failure();
  for (const char *name : {LIBM_SO, LIBC_SO, LD_SO})
    arguments.push_back(findSystemLibrary(name));

  std::string log;
  llvm::raw_string_ostream messages(log);
  auto pointers =
      llvm::map_to_vector(arguments, std::mem_fn(&std::string::c_str));
  if (lld::lldMain(pointers, messages, messages, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    return reportFailure(log);
  auto library = llvm::MemoryBuffer::getFile(getPath("library"));
  if (!library)
    return reportFailure(library.getError().message());
  os << (*library)->getBuffer();
  return success();
}

LogicalResult raddle::linkLibrary(const LibraryContents &contents,
                                  raw_ostream &os) {
  SmallString<128> folder;
  if (std::error_code error = fs::createUniqueDirectory("raddle", folder))
    return emitError(contents.forms.front()->getLoc())
           << "cannot make a temporary folder to link in: " << error.message();
  llvm::scope_exit removal(
      [&] { std::ignore = fs::remove_directories(folder); });
  return Linker(contents, folder).link(os);
}
