// The functions of RaddleLibrary.

#include "Call.h"
#include "gpu-runtime/Capture.h"

#include <cxxabi.h>
#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

using namespace raddle_runtime;

// `raddle compile` defines these.
#pragma GCC visibility push(hidden)
extern "C" {
extern const char raddleSignatures[];
extern const uint64_t raddleSignaturesHash;
extern const char raddleTables[];
extern const char *const raddleWeights;
/// Each function of the first form, then of the next.
extern const Entry raddleEntries[];
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker defines it.
extern char __dso_handle;
}
#pragma GCC visibility pop

// NOLINTBEGIN(bugprone-reserved-identifier): libstdc++ defines it.
namespace __gnu_cxx {
void __freeres();
} // namespace __gnu_cxx
// NOLINTEND(bugprone-reserved-identifier)

/// A library is linked without the C runtime's start files, which would do
/// this.
[[gnu::destructor]] static void runStaticDestructors() {
  abi::__cxa_finalize(&__dso_handle);
  // Its own copy of libstdc++ has set 71 KiB aside for exceptions.
  __gnu_cxx::__freeres();
}

namespace {
/// Weights last as long as their module. They come straight from the driver, so
/// that a module whose callers bring their own memory leaves the pool alone.
struct WeightMemory final : Allocator {
  Status allocate(size_t bytes, void *&address) override {
    return driver->cuMemAlloc(reinterpret_cast<CUdeviceptr *>(&address), bytes);
  }
  Status release(void *address) override {
    return driver->cuMemFree(reinterpret_cast<CUdeviceptr>(address));
  }
  const Driver *driver = nullptr;
};
} // namespace

struct RaddleModule {
  Status load(const char *driverFile);
  Status loadForm(size_t index);
  Status enterStream(const RaddleCall &options);
  bool canBeFreed();
  ~RaddleModule();

  /// First, since libraries of other versions read it.
  const void *owner = &raddleSignaturesHash;
  Image image;
  std::unique_ptr<Device> device;
  WeightMemory weights;
  std::optional<Program> program;
  std::optional<Caller> caller;
  const Entry *entries = nullptr;
  std::mutex oneCallAtATime;
  CapturingGraphs graphs;
  RaddleModule *nextUnloaded = nullptr;
};

/// Modules that were unloaded but could not be freed yet. The list has no
/// destructor, as a graph may outlive this library.
static RaddleModule *firstUnloaded = nullptr;
static std::mutex unloadedMutex;

// A fork copies only its own thread. If another was inside the library, the
// child has locks that nobody will open, over state that is half changed.
static std::atomic<int> threadsInside = 0;
static bool wasForkedInUse = false;
constexpr RaddleStatus kForkedInUse = {
    RADDLE_DEVICE_ERROR, "this process was forked during another thread's "
                         "call, so it cannot use the library"};

[[gnu::constructor]] static void watchForks() {
  pthread_atfork(nullptr, nullptr, [] { wasForkedInUse = threadsInside != 0; });
}

namespace {
struct InsideLibrary {
  InsideLibrary() { ++threadsInside; }
  ~InsideLibrary() { --threadsInside; }
};
} // namespace

/// A program in production must never fall to the simulator by accident.
static Status openDriver(const char *file, std::unique_ptr<Driver> &driver) {
  if (file) {
    driver = std::make_unique<Driver>();
    return driver->open(file);
  }
  const char *choice = std::getenv("RADDLE_DEVICE");
  if (!choice || parseDeviceChoice(choice) != DeviceChoice::Simulator)
    return Driver::load(DeviceChoice::Gpu, driver);
  const char *simulator = std::getenv("RADDLE_SIM");
  if (!simulator || !*simulator)
    return Status::failure("RADDLE_DEVICE is 'sim', but RADDLE_SIM does not "
                           "name the simulator's file");
  return Driver::load(DeviceChoice::Simulator, driver);
}

Status RaddleModule::loadForm(size_t index) {
  Form &form = image.forms[index];
  // The simulator would complain of each cubin.
  if (device->getDriver().isSimulator())
    for (ProgramTables::Module &code : form.tables.modules)
      code.erase(code.begin(), code.end() - 1);
  program.emplace(device.get());
  RADDLE_TRY(program->load(form.tables));
  // Calls may come on any stream.
  if (!form.tables.globals.empty())
    RADDLE_TRY(program->synchronize());
  entries = raddleEntries + index * image.functions.size();
  caller.emplace(*device, *program, form);
  for (Form &any : image.forms)
    any.tables = {};
  return {};
}

Status RaddleModule::load(const char *driverFile) {
  std::unique_ptr<Driver> driver;
  RADDLE_TRY(openDriver(driverFile, driver));
  RADDLE_TRY(Device::borrow(std::move(driver), device));
  weights.driver = &device->getDriver();
  RelaxedCapture relaxed(device->getDriver());
  RADDLE_TRY(device->useOwnStream());
  device->useAllocator(&weights);
  ImageReader reader{raddleTables, raddleWeights};
  transfer(reader, image);

  Status status;
  std::string chips;
  int capability = device->getCapability();
  for (size_t index = 0; index < image.forms.size(); ++index) {
    const Form &form = image.forms[index];
    chips += " " + form.chip;
    if (form.capability > capability ||
        (form.isExclusive && form.capability != capability) ||
        form.sharedBytes > device->getMostSharedBytes())
      continue;
    status = loadForm(index);
    if (!status.failed())
      return status;
  }
  return status.failed() ? status
                         : Status::failure("the library has no code for " +
                                           device->describe() + ", an sm_" +
                                           std::to_string(capability) +
                                           "; it was compiled for" + chips);
}

Status RaddleModule::enterStream(const RaddleCall &options) {
  RADDLE_TRY(device->useStream(static_cast<CUstream>(options.stream)));
  CUgraph capture = device->getCapture();
  return capture ? graphs.add(device->getDriver(), capture) : Status();
}

/// The driver tells of a capture on a stream that this has not seen only if the
/// legacy stream would wait for it.
bool RaddleModule::canBeFreed() {
  ContextScope scope(device->getDriver(), device->getContext());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return graphs.areAllGone() &&
         device->getDriver().cuStreamGetCaptureInfo_v2.getCode(
             nullptr, &status, nullptr, nullptr, nullptr, nullptr) !=
             CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

/// Freeing weights and code waits for queued work. Unlike cuCtxSynchronize, it
/// does so without ending a capture.
RaddleModule::~RaddleModule() {
  if (!program)
    return;
  ContextScope scope(device->getDriver(), device->getContext());
  RelaxedCapture relaxed(device->getDriver());
  (void)device->useStream(nullptr);
  device->useAllocator(&weights);
  program->unloadKernels();
  // There is no later call, and unloading gives no status.
  while (std::optional<CallFailure> failure = program->getFailures().takeAny())
    std::fprintf(stderr, "raddle: a check failed, and nobody asked: %s\n",
                 caller->describeCheck(*failure).c_str());
  caller.reset();
  program.reset();
}

static size_t unload(RaddleModule *module) {
  if (wasForkedInUse)
    return 0;
  InsideLibrary inside;
  std::scoped_lock lock(unloadedMutex);
  if (module)
    module->nextUnloaded = std::exchange(firstUnloaded, module);
  size_t waiting = 0;
  for (RaddleModule **link = &firstUnloaded; *link;) {
    if ((*link)->canBeFreed()) {
      delete std::exchange(*link, (*link)->nextUnloaded);
      continue;
    }
    link = &(*link)->nextUnloaded;
    ++waiting;
  }
  return waiting;
}

static RaddleStatus load(const char *driver, RaddleModule **result) {
  if (!result)
    return makeStatus(RADDLE_BAD_ARGUMENT, "the place for the module is null");
  *result = nullptr;
  if (wasForkedInUse)
    return kForkedInUse;
  InsideLibrary inside;
  unload(nullptr);
  auto module = std::make_unique<RaddleModule>();
  Status status = module->load(driver);
  *result = status.failed() ? nullptr : module.release();
  return makeStatus(*result ? RADDLE_OK : RADDLE_DEVICE_ERROR,
                    status.getCause());
}

static RaddleStatus verifyUsable(const RaddleModule *module) {
  if (!module)
    return makeStatus(RADDLE_BAD_ARGUMENT, "the module is not loaded");
  if (module->owner != &raddleSignaturesHash)
    return makeStatus(RADDLE_WRONG_LIBRARY, "the module is another library's");
  return wasForkedInUse ? kForkedInUse : RaddleStatus{RADDLE_OK, ""};
}

template <bool IsTrusted>
static RaddleStatus call(RaddleModule *module, uint32_t function,
                         const RaddleCall *options, void *const *values) {
  if (RaddleStatus status = verifyUsable(module); status.code != RADDLE_OK)
    return status;
  if (function >= module->image.functions.size())
    return makeStatus(RADDLE_BAD_ARGUMENT,
                      "there is no function " + std::to_string(function));
  InsideLibrary inside;
  std::scoped_lock lock(module->oneCallAtATime);
  ContextScope scope(module->device->getDriver(), module->device->getContext());
  RelaxedCapture relaxed(module->device->getDriver());
  RaddleCall given = options ? *options : RaddleCall{};
  if (Status status = module->enterStream(given); status.failed())
    return makeStatus(RADDLE_DEVICE_ERROR, status.getCause());
  return module->caller->call(module->image.functions[function],
                              module->entries[function], given, values,
                              IsTrusted);
}

static RaddleStatus waitFor(RaddleModule *module, void *stream) {
  if (RaddleStatus status = verifyUsable(module); status.code != RADDLE_OK)
    return status;
  InsideLibrary inside;
  Device &device = *module->device;
  FailureRecords &records = module->program->getFailures();
  auto *handle = static_cast<CUstream>(stream);
  ContextScope scope(device.getDriver(), device.getContext());
  RelaxedCapture relaxed(device.getDriver());
  std::unique_lock lock(module->oneCallAtATime);
  uint64_t time = records.getTime();
  auto wait = [&]() -> Status {
    RADDLE_TRY(device.useStream(handle));
    if (device.getCapture())
      return Status::failure("cannot wait for a stream that is capturing");
    // Calls on other streams go on meanwhile.
    lock.unlock();
    RADDLE_TRY(device.getDriver().cuStreamSynchronize(handle));
    lock.lock();
    return device.useStream(handle);
  };
  if (Status status = wait(); status.failed())
    return makeStatus(RADDLE_DEVICE_ERROR, status.getCause());
  if (std::optional<CallFailure> failure = records.takeAfterWait(time))
    return makeStatus(RADDLE_CHECK_FAILED,
                      module->caller->describeCheck(*failure));
  return {RADDLE_OK, ""};
}

/// The linker exports this alone, under a name that is the library's own.
extern "C" const void *raddleGetLibrary(uint32_t version) {
  static const RaddleLibrary library = {raddleSignatures, raddleSignaturesHash,
                                        load, unload, call<false>};
  static const RaddleChecks checks = {waitFor, call<true>};
  if (version == RADDLE_CHECKS_VERSION)
    return &checks;
  return version == RADDLE_ABI_VERSION ? &library : nullptr;
}
