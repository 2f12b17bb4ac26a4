// A compiled program at run time: its kernels and weights, loaded once, and
// the memory that its host code holds.
//
// Host code is machine code that names kernels, globals and places in the
// source by their index in tables. The tables are plain data, so the same code
// serves whether it was compiled just in time or into a library.

#ifndef RADDLE_GPU_RUNTIME_PROGRAM_H
#define RADDLE_GPU_RUNTIME_PROGRAM_H

#include "FailureRecords.h"

#include <unordered_set>

namespace raddle_runtime {

/// Both sides reach managed memory. It is released as either.
enum class Space : int32_t { Host, Device, Managed };

struct ProgramTables {
  /// The forms of one module, best first: cubins, then PTX.
  using Module = std::vector<std::string>;

  struct Kernel {
    size_t module;
    std::string name;
    /// Where each argument lies in the buffer that host code fills.
    std::vector<uint32_t> argumentOffsets;
    std::vector<uint32_t> argumentSizes;
  };

  struct Global {
    Space space;
    size_t bytes;
    /// Repeated to fill the global. Needed only while the program loads.
    std::string_view contents;
    /// If there are any, the global is zero but for these elements, whose
    /// values are `contents`. They are numbered in memory's order, and rise.
    std::vector<size_t> places = {};
  };

  std::vector<Module> modules;
  std::vector<Kernel> kernels;
  std::vector<Global> globals;
};

class Program {
public:
  /// A program that has only host code and host memory needs no device.
  explicit Program(Device *device) : device(device), failures(device) {}
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;
  /// Frees the globals and host memory. Device buffers that host code forgot
  /// stay allocated, so that the counters show them.
  ~Program();

  Status load(const ProgramTables &tables);
  /// Waits for those that are queued, on any stream. No call may follow.
  void unloadKernels();

  /// Null for a program with no device.
  Device *getDevice() const { return device; }
  void *getGlobal(size_t index) const { return globals[index].address; }

  Status allocate(Space space, size_t bytes, void *&address);
  Status release(Space space, void *address);
  /// Whether `allocate` gave this address, and it is not yet released.
  bool owns(Space space, void *address) const {
    return getBuffers(space).contains(address);
  }
  /// For after a failure, when host code did not get to free its buffers.
  void releaseAll();

  Status copy(Space to, void *destination, Space from, const void *source,
              size_t bytes);
  Status launch(size_t kernel, const LaunchShape &shape, char *arguments);
  Status synchronize();

  FailureRecords &getFailures() { return failures; }

private:
  struct LoadedKernel {
    Function function;
    std::vector<uint32_t> argumentOffsets;
  };
  struct LoadedGlobal {
    Space space;
    void *address;
  };

  Status loadModule(const ProgramTables::Module &forms);
  Status loadGlobal(const ProgramTables::Global &global);
  Status loadEntries(const ProgramTables::Global &global, char *address);
  const std::unordered_set<void *> &getBuffers(Space space) const {
    return space == Space::Host     ? hostBuffers
           : space == Space::Device ? deviceBuffers
                                    : managedBuffers;
  }
  std::unordered_set<void *> &getBuffers(Space space) {
    return space == Space::Host     ? hostBuffers
           : space == Space::Device ? deviceBuffers
                                    : managedBuffers;
  }
  Status giveBack(Space space, void *address);

  Device *device;
  std::vector<CUmodule> modules;
  std::vector<LoadedKernel> kernels;
  std::vector<LoadedGlobal> globals;
  std::unordered_set<void *> hostBuffers;
  std::unordered_set<void *> deviceBuffers;
  std::unordered_set<void *> managedBuffers;
  std::vector<void *> argumentPointers;
  FailureRecords failures;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_PROGRAM_H
