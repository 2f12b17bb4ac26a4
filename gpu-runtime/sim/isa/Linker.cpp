//===- Linker.cpp - A kernel and all that it reaches ----------------------===//

#include "isa/Linker.h"

#include "isa/Decoder.h"
#include "isa/Steering.h"
#include "isa/Work.h"
#include "isa/WrittenPointers.h"

#include <unordered_set>

namespace raddle::sim {

/// An `a` target runs on that chip alone, an `f` target on its family, and a
/// plain one on everything newer.
static bool runsOn(const ptx::Module &module, const Chip &chip) {
  if (module.target.ends_with('a'))
    return module.sm == chip.sm;
  return module.sm <= chip.sm &&
         (!module.target.ends_with('f') || module.sm / 10 == chip.sm / 10);
}

SymbolTable collectSymbols(const ptx::Module &module, const Chip &chip) {
  if (!runsOn(module, chip))
    throw Error(CUDA_ERROR_INVALID_PTX,
                concat("PTX for ", module.target, " does not run on ",
                       chip.name, "; RADDLE_SIM_ARCH chooses the chip"));
  SymbolTable symbols;
  for (const ptx::Variable &variable : module.variables) {
    Symbol &symbol = symbols[variable.name];
    if (symbol.variable && !symbol.variable->isExternal && !variable.isExternal)
      failAtLine(variable.line,
                 concat("'", variable.name, "' is defined twice"));
    if (!symbol.variable || !variable.isExternal)
      symbol = {variable.space, 0, false, &variable};
  }
  uint64_t address = functionWindow;
  for (const ptx::Function &function : module.functions) {
    Symbol &symbol = symbols[function.name];
    bool isDefined = symbol.function && !symbol.function->statements.empty();
    if (symbol.variable || (isDefined && !function.statements.empty()))
      failAtLine(function.line,
                 concat("'", function.name, "' is defined twice"));
    if (!isDefined)
      symbol = {Space::Global, address += 16, false, nullptr, &function};
  }
  return symbols;
}

Operand RoutineScope::constant(uint64_t bits, bool isWide) {
  bits &= lowBits(isWide ? 64 : 32);
  auto [entry, isNew] =
      constantRows.try_emplace({bits, isWide}, kernel.constants.size());
  if (isNew) {
    size_t bytes = isWide ? 8 : 4;
    kernel.constants.resize(entry->second + (bytes / 4));
    auto *start =
        reinterpret_cast<std::byte *>(&kernel.constants[entry->second]);
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      std::memcpy(start + (lane * bytes), &bits, bytes);
  }
  return {entry->second, true, isWide};
}

std::optional<Symbol> RoutineScope::findSymbol(const ptx::Expr &expr) const {
  if (expr.is(ptx::Expr::Kind::Variable))
    return placed.at(&routine.source->variables[expr.value]);
  auto found = symbols.find(expr.name);
  if (!expr.is(ptx::Expr::Kind::Name) || found == symbols.end())
    return std::nullopt;
  const Symbol &symbol = found->second;
  if (symbol.space == Space::Shared)
    return placed.at(symbol.variable);
  return symbol.address == 0 ? std::nullopt : std::optional(symbol);
}

const Routine *RoutineScope::findRoutine(const ptx::Function &callee) const {
  auto found = std::ranges::find(kernel.routines, &callee, &Routine::source);
  return found == kernel.routines.end() ? nullptr : &*found;
}

CallSlot RoutineScope::callSlot(const ptx::Expr &declared) {
  if (declared.is(ptx::Expr::Kind::Variable)) {
    Symbol symbol = *findSymbol(declared);
    if (!symbol.isOnStack)
      failAtLine(symbol.variable->line,
                 concat("'", declared.name, "' cannot be passed in a call"));
    return {true,
            static_cast<uint32_t>(symbol.variable->bytes),
            static_cast<uint32_t>(symbol.address),
            {}};
  }
  uint32_t bytes = bytesOf(routine.source->registers[declared.value]);
  if (bytes == 0 || bytes > 8)
    failAtLine(routine.source->line,
               concat("'", declared.name, "' cannot be passed in a call"));
  return {false, bytes, 0, registers.operand(declared.value, false)};
}

namespace {

class Linker {
public:
  Linker(Kernel &kernel, const SymbolTable &symbols)
      : kernel(kernel), symbols(symbols) {}

  void link(const ptx::Function &entry) {
    addRoutine(entry, 0);
    while (!unvisited.empty()) {
      Symbol symbol = unvisited.back();
      unvisited.pop_back();
      visit(symbol);
    }
    placeShared();
    placeParameters();
    kernel.dataFlow.resize(kernel.instructions.size());
    for (Routine &routine : kernel.routines)
      placeStack(routine);
    for (Routine &routine : kernel.routines)
      decode(routine);
  }

private:
  void addRoutine(const ptx::Function &function, uint64_t address) {
    Routine &routine = kernel.routines.emplace_back();
    routine.source = &function;
    routine.address = address;
    routine.entry = kernel.instructions.size();
    if (routine.entry + function.statements.size() > maxInstructions)
      failAtLine(function.line, concat("a kernel may have ", maxInstructions,
                                       " instructions"));
    kernel.instructions.resize(routine.entry + function.statements.size());
    for (const ptx::Statement &statement : function.statements)
      for (const ptx::Expr &operand : statement.operands)
        reach(operand);
  }

  void reach(const ptx::Expr &expr) {
    for (const ptx::Expr &item : expr.items)
      reach(item);
    if (expr.is(ptx::Expr::Kind::Name))
      reach(expr.name);
  }

  void reach(std::string_view name) {
    auto found = symbols.find(name);
    if (found != symbols.end() && reached.insert(name).second)
      unvisited.push_back(found->second);
  }

  void visit(const Symbol &symbol) {
    if (symbol.variable)
      for (const ptx::Relocation &relocation : symbol.variable->relocations)
        reach(relocation.symbol);
    else if (!symbol.function->isKernel && !symbol.function->statements.empty())
      addRoutine(*symbol.function, symbol.address);
  }

  /// Puts `variable` at or after `end`, and moves `end` past it.
  uint32_t place(const ptx::Variable &variable, uint32_t &end, uint64_t limit,
                 const char *what) {
    uint64_t offset = alignUp(end, variable.alignment);
    if (offset + variable.bytes > limit)
      failAtLine(variable.line,
                 concat("'", variable.name, "' does not fit in ", what));
    end = offset + variable.bytes;
    placed[&variable] = {variable.space, offset, false, &variable};
    return offset;
  }

  void placeShared() {
    std::vector<const ptx::Variable *> variables;
    for (const ptx::Variable &variable : kernel.module->variables)
      if (variable.space == Space::Shared && reached.contains(variable.name))
        variables.push_back(&variable);
    for (const Routine &routine : kernel.routines)
      for (const ptx::Variable &variable : routine.source->variables)
        if (variable.space == Space::Shared)
          variables.push_back(&variable);

    uint32_t end = sharedStart;
    uint32_t dynamicAlignment = 16;
    for (const ptx::Variable *variable : variables) {
      if (variable->isExternal) {
        dynamicAlignment = std::max(dynamicAlignment, variable->alignment);
        continue;
      }
      uint32_t offset =
          place(*variable, end, sharedStart + maxStaticSharedBytes,
                "the 48 KiB of static shared memory");
      kernel.sharedVariables.push_back({variable->name, offset, end - offset});
    }
    kernel.staticSharedBytes = end - sharedStart;
    kernel.dynamicSharedStart = alignUp(end, dynamicAlignment);
    for (const ptx::Variable *variable : variables)
      if (variable->isExternal)
        placed[variable] = {Space::Shared, kernel.dynamicSharedStart, false,
                            variable};
    tagShared(variables);
  }

  /// Code that makes a matrix descriptor may leave an address unmasked, and
  /// then only the descriptor's two spare bits can take a tag.
  uint32_t countSharedTags() const {
    for (const Routine &routine : kernel.routines)
      for (const ptx::Statement &statement : routine.source->statements)
        if (statement.opcode.starts_with("wgmma."))
          return lowBits(2);
    return lowBits(sharedRankShift - sharedOffsetBits);
  }

  void tagShared(const std::vector<const ptx::Variable *> &variables) {
    size_t statics = kernel.sharedVariables.size();
    if (statics == 0 || variables.size() == 1)
      return;
    kernel.sharedTags = countSharedTags();
    for (size_t index = 0; const ptx::Variable *variable : variables)
      placed[variable].address |=
          kernel.sharedTag(variable->isExternal ? statics : index++);
  }

  void placeParameters() {
    for (const ptx::Expr &parameter : kernel.source().parameters) {
      const ptx::Variable &variable =
          kernel.source().variables[parameter.value];
      uint32_t offset =
          place(variable, kernel.parameterBytes,
                kernel.module->version >= 81 ? maxParameterBytes : 4352,
                "the space for kernel parameters");
      kernel.parameters.push_back(
          {variable.name, offset, kernel.parameterBytes - offset});
    }
  }

  void placeStack(Routine &routine) {
    for (const ptx::Variable &variable : routine.source->variables) {
      if (placed.contains(&variable))
        continue;
      place(variable, routine.stackBytes, maxStackBytes,
            "the 512 KiB of local memory");
      placed[&variable].isOnStack = true;
      routine.stackAlignment =
          std::max(routine.stackAlignment, variable.alignment);
    }
  }

  void decode(Routine &routine) {
    const ptx::Function &function = *routine.source;
    ControlFlow flow(function);
    RoutineScope scope{kernel, routine,      symbols,
                       placed, constantRows, {function, flow}};
    if (!function.isKernel) {
      for (const ptx::Expr &parameter : function.parameters)
        routine.parameters.push_back(scope.callSlot(parameter));
      for (const ptx::Expr &result : function.results)
        routine.results.push_back(scope.callSlot(result));
    }
    for (uint32_t index = 0; index < function.statements.size(); ++index) {
      Instruction &instruction = kernel.instructions[routine.entry + index];
      instruction.index = routine.entry + index;
      instruction.rank = flow.rank[index];
      instruction.source = &function.statements[index];
      Decoder(scope, instruction).decode();
      scope.registers.finishStatement();
    }
    findWrittenPointers(scope);
    for (uint32_t index = routine.entry; DryRole role : findDryRoles(function))
      kernel.instructions[index++].dryRole = role;
    std::ranges::copy(findWork(function), std::back_inserter(kernel.work));
    routine.rows = scope.registers.rows + 1;
    routine.predicates = scope.registers.predicates;
  }

  Kernel &kernel;
  const SymbolTable &symbols;
  std::unordered_set<std::string_view> reached;
  std::vector<Symbol> unvisited;
  std::unordered_map<const ptx::Variable *, Symbol> placed;
  std::map<std::pair<uint64_t, bool>, uint32_t> constantRows;
};

} // namespace

std::unique_ptr<Kernel> link(const ptx::Module &module,
                             const ptx::Function &entry,
                             const SymbolTable &symbols) {
  auto kernel = std::make_unique<Kernel>();
  kernel->module = &module;
  for (const ptx::Variable &variable : module.variables)
    if (variable.space == Space::Constant && !variable.isExternal)
      kernel->someConstant = symbols.at(variable.name).address;
  Linker(*kernel, symbols).link(entry);
  return kernel;
}

} // namespace raddle::sim
