//===- Module.cpp - Loaded modules and their kernels ----------------------===//

#include "driver/Device.h"

#include <algorithm>
#include <cstring>

namespace raddle::sim {

static void allocateVariables(Device &device, Module &module) {
  for (const ptx::Variable &variable : module.syntax.variables) {
    Symbol &symbol = module.symbols.at(variable.name);
    if (variable.space == Space::Shared || variable.isExternal)
      continue;
    auto kind = variable.isManaged ? Allocation::Kind::Managed
                                   : Allocation::Kind::Variable;
    if (variable.space == Space::Constant) {
      kind = Allocation::Kind::Constant;
      module.constantBytes += variable.bytes;
      if (module.constantBytes > maxConstantBytes)
        failAtLine(variable.line,
                   concat("'", variable.name,
                          "' does not fit in the 64 KiB of constant memory"));
    }
    AddressMap::Entry memory =
        device.allocate(kind, variable.bytes, &module, nullptr,
                        std::string(variable.name), variable.alignment);
    std::memset(memory->data, 0, variable.bytes);
    std::ranges::copy(variable.initializer, memory->data);
    symbol.address = memory->address;
  }
}

static void relocate(Device &device, const Module &module,
                     const ptx::Variable &variable) {
  for (const ptx::Relocation &relocation : variable.relocations) {
    auto target = module.symbols.find(relocation.symbol);
    if (target == module.symbols.end() || target->second.address == 0 ||
        variable.isExternal)
      failAtLine(variable.line, concat("'", relocation.symbol,
                                       "' has no address for an initializer"));
    uint64_t value =
        (target->second.address + relocation.addend) >> relocation.shift;
    const Allocation *memory =
        device.memory().find(module.symbols.at(variable.name).address);
    std::memcpy(memory->data + relocation.position, &value, relocation.bytes);
  }
}

std::shared_ptr<Module> loadModule(Device &device, std::string text) {
  auto module = std::make_shared<Module>();
  module->owner = device.context().get();
  module->syntax = ptx::parse(std::move(text));
  module->symbols = collectSymbols(module->syntax, device.settings.chip);
  try {
    allocateVariables(device, *module);
    for (const ptx::Variable &variable : module->syntax.variables)
      relocate(device, *module, variable);
    for (const ptx::Function &function : module->syntax.functions)
      if (function.isKernel && !function.statements.empty())
        module->kernels[function.name] =
            link(module->syntax, function, module->symbols);
  } catch (...) {
    device.freeAllOf(module.get());
    throw;
  }
  return module;
}

} // namespace raddle::sim
