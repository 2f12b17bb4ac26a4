//===- Reference.cpp - Prints docs/simulator-reference.md -----------------===//

#include "isa/Opcodes.h"
#include "isa/SystemCalls.h"

#include <cstdio>

using namespace raddle::sim;

static void printFamily(const Family &family) {
  std::printf(
      "\n### %s\n\n| Instruction | Types | From |\n| --- | --- | --- |\n",
      std::string(family.title).c_str());
  for (const Opcode &opcode : family.opcodes)
    std::printf("| `%s` | %s | %s |\n", std::string(opcode.name).c_str(),
                std::string(opcode.types).c_str(),
                opcode.sm == 0 ? ""
                               : ("sm_" + std::to_string(opcode.sm)).c_str());
}

int main() {
  std::puts("# The simulator's instructions and driver calls\n\n"
            "`build/sim-tools/raddle-sim-reference` prints this page from the "
            "code. Some types and\n"
            "modifiers need a newer target than their instruction. The "
            "[manual](simulator.md#limits)\n"
            "lists what is missing.\n\n"
            "## Instructions");
  for (const Family &family : families())
    printFamily(family);

  std::puts("\n## Functions that kernels can call\n");
  for (const SystemCall &call : systemCalls())
    std::printf("- `%s`\n", std::string(call.name).c_str());

  std::puts(
      "\n## Driver calls\n\n"
      "Each is exported under the versioned name that `cuda.h` gives it.\n\n"
      "| Area | Calls |\n| --- | --- |");
  std::fputs(
#include "DriverCalls.inc"
      , stdout);
}
