// The driver's functions for modules and their kernels.
#include "test/standin/driver/Call.h"

#include <algorithm>

namespace voltaic::standin {
namespace {

/// The buffer that the options of a load give for an error's text.
class ErrorLog {
public:
  ErrorLog(unsigned optionCount, const JitOption *options, void **values) {
    for (unsigned index = 0; index < optionCount; ++index) {
      void *&value = (&required(values))[index];
      const JitOption option = (&required(options))[index];
      if (option == JitOption::ErrorLog)
        buffer = static_cast<char *>(value);
      else if (option == JitOption::ErrorLogBytes)
        size = &value;
      else
        fail(kInvalidValue, "the stand-in does not know option {}", static_cast<int>(option));
    }
  }

  void write(std::string_view text) {
    // The size is stored in the pointer itself, and comes back as the length of the text.
    if (!buffer || !size || !*size)
      return;
    const size_t length = text.copy(buffer, std::bit_cast<size_t>(*size) - 1);
    buffer[length] = '\0';
    *size = std::bit_cast<void *>(length);
  }

private:
  char *buffer = nullptr;
  void **size = nullptr;
};

std::shared_ptr<Module> load(std::string_view image) {
  const std::optional<Ptx> ptx = Ptx::parse(image);
  if (!ptx)
    fail(kInvalidPtx, "the stand-in cannot run real PTX; compile with the stand-in's NVRTC too");
  if (card::driverVersion() < kCudaVersion)
    throw Failure{kUnsupportedPtxVersion};
  if (card::capability() < ptx->architecture)
    fail(kInvalidPtx, "code for sm_{} cannot run on sm_{}", ptx->architecture, card::capability());
  return std::make_shared<Module>(ptx->source);
}

} // namespace

Result cuModuleLoadDataEx(ModuleHandle *module, const void *image, unsigned optionCount,
                          JitOption *options, void **values) {
  return callInContext([&](Context &context) {
    ErrorLog log(optionCount, options, values);
    try {
      required(module) = context.modules.add(load(&required(static_cast<const char *>(image))));
      log.write("");
    } catch (const Failure &failure) {
      log.write(failure.mistake);
      throw;
    }
  });
}

Result cuModuleUnload(ModuleHandle module) {
  return callInContext([&](Context &context) {
    context.requireUnused(context.modules[module].get(), "module");
    context.modules.remove(module);
  });
}

Result cuModuleGetFunction(FunctionHandle *function, ModuleHandle handle, const char *name) {
  return callInContext([&](Context &context) {
    const std::shared_ptr<Module> &module = context.modules[handle];
    const auto kernel = std::ranges::find(module->kernels(), &required(name), &Kernel::name);
    if (kernel == module->kernels().end())
      fail(kNotFound, "the module has no kernel `{}`", name);
    FunctionHandle &known = context.namedFunctions[{handle, name}];
    if (!known)
      known = context.functions.add(Function{module, &*kernel});
    required(function) = known;
  });
}

Result cuFuncSetAttribute(FunctionHandle handle, FunctionAttribute attribute, int value) {
  return callInContext([&](Context &context) {
    Function &function = context.function(handle);
    if (attribute != FunctionAttribute::MaxDynamicSharedBytes)
      fail(kInvalidValue, "the stand-in does not know attribute {}", static_cast<int>(attribute));
    if (static_cast<unsigned>(value) > card::mostSharedBytes())
      fail(kInvalidValue, "`{}` asks for {} bytes of shared memory, but the card has {}",
           function.kernel->name(), value, card::mostSharedBytes());
    function.mostSharedBytes = value;
  });
}

} // namespace voltaic::standin
