//===- Module.h - Loaded modules and their kernels --------------*- C++ -*-===//

#ifndef RADDLE_SIM_DRIVER_MODULE_H
#define RADDLE_SIM_DRIVER_MODULE_H

#include "isa/Linker.h"
#include "machine/AddressMap.h"

#include <cuda.h>

namespace raddle::sim {

class Device;

struct Module {
  const void *owner = nullptr;
  ptx::Module syntax;
  SymbolTable symbols;
  uint64_t constantBytes = 0;
  std::map<std::string_view, std::unique_ptr<Kernel>> kernels;
  std::map<std::string_view, CUfunction> handles;
};

/// A kernel and the attributes set on it.
struct Function {
  std::shared_ptr<Module> module;
  const Kernel &kernel;
  std::string name;
  std::map<CUfunction_attribute, int> attributes;
};

/// The PTX in an image: text, or a fat binary that holds some for `chip`.
/// `size` is SIZE_MAX where the caller does not know it.
std::string extractPtx(const char *image, size_t size, const Chip &chip);

/// Parses and decodes all of `text`, and allocates its variables.
std::shared_ptr<Module> loadModule(Device &device, std::string text);

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_MODULE_H
