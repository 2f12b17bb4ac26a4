#include "Program.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

using namespace raddle_runtime;

/// Enough for the widest vector that host code may load.
constexpr size_t kHostAlignment = 128;
/// A repeated pattern is uploaded in pieces of this size.
constexpr size_t kPatternChunkBytes = size_t{1} << 20;

Program::~Program() {
  for (void *address : hostBuffers)
    std::free(address);
  for (const LoadedGlobal &global : globals)
    (void)giveBack(global.space, global.address);
  unloadKernels();
}

void Program::unloadKernels() {
  if (device)
    device->forgetLaunches();
  for (CUmodule module : std::exchange(modules, {}))
    (void)device->getDriver().cuModuleUnload(module);
}

Status Program::load(const ProgramTables &tables) {
  for (const ProgramTables::Module &forms : tables.modules)
    RADDLE_TRY(loadModule(forms));
  for (const ProgramTables::Kernel &kernel : tables.kernels) {
    Function function{kernel.name};
    function.argumentSizes = kernel.argumentSizes;
    RADDLE_TRY(device->getDriver().cuModuleGetFunction(
        &function.handle, modules[kernel.module], kernel.name.c_str()));
    kernels.push_back({function, kernel.argumentOffsets});
  }
  for (const ProgramTables::Global &global : tables.globals)
    RADDLE_TRY(loadGlobal(global));
  return {};
}

Status Program::loadModule(const ProgramTables::Module &forms) {
  Status status = Status::failure("a module holds no code");
  for (const std::string &code : forms) {
    CUmodule module = nullptr;
    status = device->getDriver().loadModule(code.c_str(), module);
    if (!status.failed()) {
      modules.push_back(module);
      break;
    }
  }
  return status;
}

Status Program::loadGlobal(const ProgramTables::Global &global) {
  void *address = nullptr;
  RADDLE_TRY(allocate(global.space, global.bytes, address));
  getBuffers(global.space).erase(address);
  globals.push_back({global.space, address});

  if (!global.places.empty())
    return loadEntries(global, static_cast<char *>(address));
  std::string_view piece = global.contents;
  std::string repeated;
  if (piece.size() < global.bytes) {
    repeated = piece;
    while (repeated.size() < std::min(global.bytes, kPatternChunkBytes))
      repeated += repeated;
    piece = repeated;
  }
  for (size_t done = 0; done < global.bytes; done += piece.size())
    RADDLE_TRY(copy(global.space, static_cast<char *>(address) + done,
                    Space::Host, piece.data(),
                    std::min(piece.size(), global.bytes - done)));
  return {};
}

Status Program::loadEntries(const ProgramTables::Global &global,
                            char *address) {
  size_t width = global.contents.size() / global.places.size();
  size_t most = kPatternChunkBytes / width * width;
  std::string piece;
  size_t entry = 0;
  for (size_t done = 0; done < global.bytes; done += piece.size()) {
    piece.assign(std::min(most, global.bytes - done), 0);
    for (; entry < global.places.size() &&
           global.places[entry] * width < done + piece.size();
         ++entry)
      global.contents.copy(&piece[(global.places[entry] * width) - done], width,
                           entry * width);
    RADDLE_TRY(copy(global.space, address + done, Space::Host, piece.data(),
                    piece.size()));
  }
  return {};
}

Status Program::allocate(Space space, size_t bytes, void *&address) {
  if (space == Space::Device)
    RADDLE_TRY(device->allocate(bytes, address));
  else if (space == Space::Managed)
    RADDLE_TRY(device->getDriver().cuMemAllocManaged(
        reinterpret_cast<CUdeviceptr *>(&address), std::max<size_t>(bytes, 1),
        CU_MEM_ATTACH_GLOBAL));
  else if (posix_memalign(&address, kHostAlignment, bytes) != 0)
    return Status::failure("out of host memory: cannot allocate " +
                           std::to_string(bytes) + " bytes");
  if (address)
    getBuffers(space).insert(address);
  return {};
}

Status Program::giveBack(Space space, void *address) {
  if (space == Space::Device)
    return device->release(address);
  if (space == Space::Managed) {
    RADDLE_TRY(synchronize());
    return device->getDriver().cuMemFree(
        reinterpret_cast<CUdeviceptr>(address));
  }
  std::free(address);
  return {};
}

Status Program::release(Space space, void *address) {
  if (owns(Space::Managed, address))
    space = Space::Managed;
  if (address && getBuffers(space).erase(address) == 0)
    return Status::failure(
        "the buffer was freed before, or is not the program's to free");
  return giveBack(space, address);
}

void Program::releaseAll() {
  for (Space space : {Space::Host, Space::Device, Space::Managed})
    for (void *address : std::exchange(getBuffers(space), {}))
      (void)giveBack(space, address);
}

Status Program::copy(Space to, void *destination, Space from,
                     const void *source, size_t bytes) {
  if (to == Space::Device)
    return from == Space::Device ? device->copy(destination, source, bytes)
                                 : device->upload(destination, source, bytes);
  if (from == Space::Device)
    return device->download(destination, source, bytes);
  if (bytes != 0)
    std::memmove(destination, source, bytes);
  return {};
}

Status Program::launch(size_t kernel, const LaunchShape &shape,
                       char *arguments) {
  auto &[function, offsets] = kernels[kernel];
  argumentPointers.clear();
  for (uint32_t offset : offsets)
    argumentPointers.push_back(arguments + offset);
  failures.noteLaunch();
  Status status = device->launch(function, shape, argumentPointers.data());
  if (status.failed())
    return Status::failure("kernel '" + function.name +
                           "': " + status.getCause());
  return status;
}

Status Program::synchronize() {
  return device ? device->synchronize() : Status();
}
