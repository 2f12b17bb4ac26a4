// The command line of `raddle`, and its help.

#include "raddle/Tools/Driver/Main.h"

#include "Commands.h"
#include "FileFormat.h"
#include "FileRoles.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Support/Process.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FormatVariadic.h"

#include <getopt.h>

using namespace mlir;
using namespace mlir::raddle;

constexpr int kWrongUsage = 2;

namespace {
enum CommandBit : unsigned {
  Run = 1,
  Compile = 2,
  Bench = 4,
  Tune = 8,
  Explain = 64
};

struct Command {
  StringLiteral name;
  CommandBit bit;
  LogicalResult (*perform)(Request &);
  StringLiteral usage;
  StringLiteral summary;
  StringLiteral examples;
};

struct Option {
  const char *name;
  /// Empty for a switch.
  StringLiteral value;
  unsigned commands;
  StringLiteral help;
  /// Returns what is wrong with the value, or nothing.
  std::string (*apply)(Request &, StringRef);
};
} // namespace

constexpr Command kCommands[] = {
    {"run", Run, runCommand, "FILE [--input VALUE]... [--output FILE.npy]...",
     "Compile a function and call it, on the GPU or the simulator",
     "  raddle run add.mlir --input a.npy --input b.npy --output sum.npy\n"
     "  raddle run softmax.mlir --input random:37x129 --check\n"
     "  raddle run scale.mlir --input x.npy --input -1.5 --stats stats.json\n"},
    {"compile", Compile, compileCommand, "FILE [--emit WHAT] -o OUT",
     "Write a shared library and its C header, PTX, a cubin, or MLIR",
     "  raddle compile model.mlir --arch sm_80 --arch sm_90a -o libmodel.so\n"
     "  raddle compile model.mlir --arch sm_80 --emit cubin -o model.cubin\n"
     "  raddle compile model.mlir --emit fused -o -\n"},
    {"explain", Explain, explainCommand, "FILE [--dot]",
     "Say what each kernel holds and costs, and why fusion stopped",
     "  raddle explain model.mlir --arch sm_80\n"
     "  raddle explain model.mlir --dot | dot -Tsvg > kernels.svg\n"},
    {"bench", Bench, benchCommand, "FILE [--input VALUE]...",
     "Time a function on the GPU, or find its floor on the simulator",
     "  raddle bench softmax.mlir --input random:4096x4096\n"
     "  raddle bench matmul.mlir --input a.npy --input b.npy --runs 200\n"
     "  raddle bench model.mlir --input random --baseline floors.json\n"},
    {"tune", Tune, tuneCommand, "FILE [--input VALUE]... -o TUNING.json",
     "Search for each kernel's fastest schedule on the GPU",
     "  raddle tune matmul.mlir --input random --input random -o tuning.json\n"
     "  raddle tune model.mlir --input x.npy --budget 600 -o tuning.json\n"
     "  raddle tune matmul.mlir --list --arch sm_80\n"},
};

template <typename Range>
static std::string joinNames(const Range &range) {
  return llvm::join(
      llvm::map_range(range, [](auto &item) { return item.name; }), ", ");
}

static std::string setArch(Request &request, StringRef name) {
  if (!findChip(name))
    return "expected one of " + joinNames(getChips());
  request.options.arch = name;
  if (!llvm::is_contained(request.library.arches, name))
    request.library.arches.push_back(name.str());
  return {};
}

static std::string setEmit(Request &request, StringRef name) {
  request.emit = name;
  if (llvm::is_contained({"shared", "ptx", "cubin"}, name) ||
      llvm::any_of(getStages(),
                   [&](auto &stage) { return stage.name == name; }))
    return {};
  return "expected shared, ptx, cubin or a stage: " + joinNames(getStages());
}

static std::string setDevice(Request &request, StringRef name) {
  auto choice = raddle_runtime::parseDeviceChoice(name);
  request.device = choice.value_or(request.device);
  return choice ? "" : "expected auto, gpu or sim";
}

template <std::string Request::*Field>
static std::string setText(Request &request, StringRef text) {
  request.*Field = text;
  return text.empty() ? "it is empty" : "";
}

template <std::vector<std::string> Request::*Field>
static std::string addText(Request &request, StringRef text) {
  (request.*Field).push_back(text.str());
  return text.empty() ? "it is empty" : "";
}

template <unsigned Request::*Field, unsigned Least>
static std::string setCount(Request &request, StringRef text) {
  if (text.getAsInteger(10, request.*Field) || request.*Field < Least)
    return "expected a number from " + std::to_string(Least) + " up";
  return {};
}

static std::string turnOn(bool &flag) {
  flag = true;
  return {};
}

constexpr Option kOptions[] = {
    {"entry", "NAME", Run | Bench | Tune,
     "the function to call (default: @main, or the only public one)",
     setText<&Request::entry>},
    {"entry", "NAME", Compile | Explain,
     "the one function to compile (default: all public ones)",
     setText<&Request::entry>},
    {"dot", "", Explain, "print the graph of kernels and buffers, for Graphviz",
     [](Request &request, StringRef) { return turnOn(request.dot); }},
    {"input", "VALUE", Run | Bench | Tune,
     "the next argument: a .npy, .npz or .mtx file, a literal such as\n"
     "-1.5 or true, 'random', or 'random:37x129' for a dynamic shape",
     addText<&Request::inputs>},
    {"output", "FILE", Run,
     "a .npy, .npz or .mtx file for the next result, then for the\n"
     "next memref argument (default: print them)",
     addText<&Request::outputs>},
    {"emit", "WHAT", Compile,
     "shared, ptx, cubin, or the name of a stage (default: what the\n"
     "output's name says, else shared)",
     setEmit},
    {"output", "OUT", Compile,
     "the file to write, or - for standard output; also -o",
     addText<&Request::outputs>},
    {"device", "KIND", Run | Bench | Tune,
     "gpu, sim, or auto: the GPU where there is one (default)", setDevice},
    {"arch", "CHIP", Run | Bench | Tune,
     "the chip to compile for (default: the GPU's own, or sm_90a)", setArch},
    {"arch", "CHIP", Compile,
     "the chip to compile for (default: sm_90a); a shared library\n"
     "takes several (default: sm_80 and sm_90a)",
     setArch},
    {"arch", "CHIP", Explain, "the chip to compile for (default: sm_90a)",
     setArch},
    {"no-portable", "", Compile,
     "leave out of a library the code for all other chips",
     [](Request &request, StringRef) {
       return turnOn(request.library.omitPortable);
     }},
    {"no-cubin", "", Compile,
     "leave cubins out of a library: the driver assembles its PTX",
     [](Request &request, StringRef) {
       return turnOn(request.library.omitCubins);
     }},
    {"check", "", Run, "also run plain loops on the CPU, and compare",
     [](Request &request, StringRef) { return turnOn(request.check); }},
    {"stats", "FILE", Run | Bench, "write the counters, as JSON",
     setText<&Request::stats>},
    {"roofline", "FILE", Bench, "plot the launches' floors, as SVG",
     setText<&Request::roofline>},
    {"baseline", "FILE", Bench,
     "fail if the floor is above that in an earlier --stats file",
     setText<&Request::baseline>},
    {"tolerance", "PERCENT", Bench,
     "how far above the baseline it may be (default: 3)",
     setCount<&Request::tolerancePercent, 0>},
    {"warmup", "N", Bench, "calls before the timed ones (default: 5)",
     setCount<&Request::warmUpRuns, 0>},
    {"output", "FILE", Tune, "the tuning file to write, or to add to; also -o",
     addText<&Request::outputs>},
    {"budget", "SECONDS", Tune, "start no round after this long (default: 60)",
     setCount<&Request::budgetSeconds, 1>},
    {"list", "", Tune, "only print the candidates; needs no GPU and no inputs",
     [](Request &request, StringRef) { return turnOn(request.list); }},
    {"verify", "", Tune, "only check each candidate's result; needs no GPU",
     [](Request &request, StringRef) { return turnOn(request.verify); }},
    {"check", "", Tune, "first compare the untuned result with the CPU's",
     [](Request &request, StringRef) { return turnOn(request.check); }},
    {"stats", "FILE", Tune, "write each candidate's time, as JSON",
     setText<&Request::stats>},
    {"tuning", "FILE", Run | Compile | Explain | Bench,
     "take schedules from a file of 'raddle tune'; may be repeated",
     addText<&Request::tuningFiles>},
    {"line-info", "", Run | Compile | Bench,
     "put source lines in the code, for faults and profilers",
     [](Request &request, StringRef) { return turnOn(request.lineInfo); }},
    {"runs", "N", Bench | Tune, "timed calls (default: 50)",
     setCount<&Request::timedRuns, 1>},
    {"tf32", "", Run | Compile | Explain | Bench | Tune,
     "let f32 contractions round their operands to TF32",
     [](Request &request, StringRef) {
       return turnOn(request.options.allowTF32);
     }},
    {"plain", "", Run | Compile | Explain | Bench,
     "one thread for each point, no fusion: a slow second opinion",
     [](Request &request, StringRef) {
       return turnOn(request.options.plainRoute);
     }},
};

static void printOverview(raw_ostream &os) {
  os << "Raddle compiles MLIR tensor programs into NVIDIA GPU kernels.\n\n"
        "usage: raddle COMMAND FILE [OPTION]...\n\ncommands:\n";
  for (const Command &command : kCommands)
    os << llvm::formatv("  {0,-8} {1}\n", command.name, command.summary);
  os << "\nexamples:\n";
  for (const Command &command : kCommands)
    os << command.examples.split('\n').first << '\n';
  os << "\n'raddle COMMAND --help' lists a command's options.\n";
}

static void printHelp(const Command &command) {
  raw_ostream &os = llvm::outs();
  os << command.summary << ".\n\nusage: raddle " << command.name << ' '
     << command.usage << " [OPTION]...\n\n"
     << "FILE is MLIR text or bytecode, or - for standard input.\n\noptions:\n";
  for (const Option &option : kOptions) {
    if (!(option.commands & command.bit))
      continue;
    std::string label = llvm::formatv("--{0} {1}", option.name, option.value);
    for (StringRef line : llvm::split(option.help, '\n'))
      os << llvm::formatv("  {0,-19} {1}\n", std::exchange(label, ""), line);
  }
  if (command.bit == Compile) {
    os << "\nstages:\n";
    for (const Stage &stage : getStages())
      os << llvm::formatv("  {0,-19} {1}\n", stage.name, stage.summary);
  }
  os << "\nchips: " << joinNames(getChips()) << "\n\nexamples:\n"
     << command.examples;
}

static int reportWrongUsage(const Command &command, const Twine &message) {
  (void)reportError(message);
  messages() << "usage: raddle " << command.name << ' ' << command.usage
             << "\n'raddle " << command.name << " --help' says more.\n";
  return kWrongUsage;
}

static StringRef getDefaultEmit(StringRef path) {
  switch (getFormatOfName(path)) {
  case FileFormat::Ptx:
    return "ptx";
  case FileFormat::Cubin:
    return "cubin";
  default:
    return "shared";
  }
}

static OutputRole getOutputRole(const Command &command) {
  if (command.bit == Compile)
    return OutputRole::Code;
  return command.bit == Tune ? OutputRole::Tuning : OutputRole::Arrays;
}

/// Fills the request, or returns the status to exit with at once.
static std::optional<int> parseOptions(const Command &command, int argc,
                                       char **argv, Request &request) {
  constexpr int kFirstCode = 256;
  std::vector<option> table = {{"help", no_argument, nullptr, 'h'}};
  for (auto [index, known] : llvm::enumerate(kOptions))
    if (known.commands & command.bit)
      table.push_back({known.name,
                       known.value.empty() ? no_argument : required_argument,
                       nullptr, static_cast<int>(kFirstCode + index)});
  table.push_back({});

  // The dash hands files over in order, and the colon silences getopt.
  const char *letters = command.bit & (Bench | Explain) ? "-:h" : "-:ho:";
  SmallVector<StringRef> files;
  int current = optind;
  for (int code = 0;
       (code = getopt_long(argc, argv, letters, table.data(), nullptr)) != -1;
       current = optind) {
    StringRef spelling = StringRef(argv[current]).split('=').first;
    if (code == 'h') {
      printHelp(command);
      return 0;
    }
    if (code == ':')
      return reportWrongUsage(command, spelling + " needs a value");
    if (code == '?')
      return reportWrongUsage(command,
                              "unknown option " + Twine(argv[current]));
    if (code == 1) {
      files.push_back(optarg);
      continue;
    }
    auto apply = code == 'o' ? addText<&Request::outputs>
                             : kOptions[code - kFirstCode].apply;
    if (std::string problem = apply(request, optarg); !problem.empty())
      return reportWrongUsage(command, "wrong value '" + Twine(optarg) +
                                           "' for " + spelling + ": " +
                                           problem);
  }
  files.append(argv + optind, argv + argc);

  if (files.empty())
    return reportWrongUsage(command, "no file is named");
  if (files.size() > 1)
    return reportWrongUsage(command, "unexpected argument '" + files[1] + "'");
  request.file = files.front();
  if (command.bit == Compile && request.outputs.size() != 1)
    return reportWrongUsage(command, "give -o once; '-o -' prints the output");
  if (command.bit == Compile && request.emit.empty())
    request.emit = getDefaultEmit(request.outputs.front());
  if (command.bit == Tune &&
      request.outputs.size() + request.list + request.verify > 1)
    return reportWrongUsage(command,
                            "give just one of -o, --list and --verify");
  if (request.verify && !request.stats.empty())
    return reportWrongUsage(command, "--verify takes no times for --stats");
  if (request.library.arches.size() > 1 &&
      (command.bit != Compile || request.emit != "shared"))
    return reportWrongUsage(
        command,
        "give --arch once: only a shared library holds code for several chips");
  return std::nullopt;
}

static int dispatch(int argc, char **argv) {
  StringRef first = argc > 1 ? argv[1] : "";
  if (first == "--help" || first == "-h" || first == "help") {
    printOverview(llvm::outs());
    return 0;
  }
  if (first == "--version") {
    llvm::outs() << "raddle " RADDLE_VERSION " (MLIR " LLVM_VERSION_STRING
                    ")\n";
    return 0;
  }
  for (const Command &command : kCommands) {
    if (command.name != first)
      continue;
    Request request;
    if (std::optional<int> status =
            parseOptions(command, argc - 1, argv + 1, request))
      return *status;
    return failed(verifyFileRoles(request, getOutputRole(command))) ||
           failed(command.perform(request));
  }
  if (argc > 1)
    (void)reportError("unknown command '" + first + "'");
  printOverview(messages());
  return kWrongUsage;
}

int raddle::raddleMain(int argc, char **argv) {
  return runGuarded(argc, argv, [&] { return dispatch(argc, argv); });
}
