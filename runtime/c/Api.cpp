// The exported functions. They check pointers, take the engine's lock, and let no exception out.
#include "runtime/c/ApiError.h"
#include "runtime/c/State.h"
#include "runtime/support/Console.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <pthread.h>
#include <unistd.h>

#include <cfenv>
#include <cstring>
#include <numeric>

struct voltaic_model_t {
  std::shared_ptr<voltaic::api::Engine> engine;
};

struct voltaic_state_t {
  /// Even a read may move the state's tensors between the device and the host.
  mutable voltaic::api::State state;
};

namespace voltaic::api {
namespace {

/// Holds each thread's error message. A `thread_local` would be gone before the caller's `atexit`.
const pthread_key_t lastError = [] {
  pthread_key_t key{};
  pthread_key_create(&key, std::free);
  return key;
}();

voltaic_status_t record(voltaic_status_t status, const char *message) noexcept {
  std::free(pthread_getspecific(lastError));
  pthread_setspecific(lastError, strdup(message));
  return status;
}

/// Keeps the caller's floating-point mode from affecting results, and restores it afterwards.
class DefaultFloatingPointMode {
public:
  DefaultFloatingPointMode() {
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPointMode() { std::fesetenv(&callers); }

private:
  std::fenv_t callers{};
};

/// Turns exceptions into a status. An error that has no status of its own gets `usual`.
template <typename Body>
voltaic_status_t guarded(voltaic_status_t usual, Body body) noexcept {
  const DefaultFloatingPointMode mode;
  try {
    body();
    return VOLTAIC_OK;
  } catch (const ApiError &error) {
    return record(error.status, error.what());
  } catch (const rt::DeviceError &error) {
    return record(VOLTAIC_DEVICE_ERROR, error.what());
  } catch (const rt::MemoryError &error) {
    return record(VOLTAIC_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc &) {
    return record(VOLTAIC_OUT_OF_MEMORY, "out of memory");
  } catch (const std::runtime_error &error) {
    return record(usual, error.what());
  } catch (const std::exception &error) {
    return record(VOLTAIC_INTERNAL_ERROR, error.what());
  }
}

template <typename Body>
voltaic_status_t withState(const voltaic_state_t *handle, voltaic_status_t usual, Body body) {
  return guarded(usual, [&] {
    State &state = required(handle, "state")->state;
    const auto lock = state.engine->lock();
    body(state);
  });
}

template <typename Fill>
void makeState(const std::shared_ptr<Engine> &engine, voltaic_state_t *&result, Fill fill) {
  // The state is declared before the lock, because its destructor takes the lock too.
  std::unique_ptr<voltaic_state_t> made(new voltaic_state_t{State(engine)});
  const auto lock = engine->lock();
  fill(made->state);
  result = made.release();
}

template <typename Fill>
voltaic_status_t withNewState(const voltaic_model_t *model, voltaic_state_t **state,
                              voltaic_status_t usual, Fill fill) {
  return guarded(usual, [&] {
    *required(state, "state") = nullptr;
    makeState(required(model, "model")->engine, *state, fill);
  });
}

std::shared_ptr<Engine> loadEngine(const char *path, int threads, std::string_view deviceName) {
  inRange(threads, 0, rt::kMaxThreads, "threads");
  std::optional<schema::Device> device;
  for (const schema::Device known : schema::EnumValuesDevice())
    if (rt::equalsIgnoringCase(deviceName, schema::EnumNameDevice(known)))
      device = known;
  if (!device && !deviceName.empty())
    refuse("`device` must be cpu, cuda, auto or empty, not {}", rt::excerpt(deviceName));
  const rt::Artifact artifact = rt::Artifact::load(path);
  const schema::ProgramT *program = artifact.manifest().program.get();
  if (!program)
    rt::fail("{} has a damaged manifest; compile or copy it again", path);
  if (program->dataset && program->dataset->kind == schema::DatasetKind::Ragged)
    refuse<VOLTAIC_UNSUPPORTED>(
        "the rows of `{}` vary in length, which only `voltaic run` and `voltaic-rt` can feed; pad "
        "them to one length, and declare them as `inputs`",
        program->dataset->name);
  const schema::Device usual = program->training ? program->training->device : schema::Device::Cpu;
  // A forked child has none of the engine's threads, and would wait for them to end.
  return {new Engine(artifact, threads, device.value_or(usual)),
          [owner = getpid()](Engine *engine) {
            if (getpid() == owner)
              delete engine;
          }};
}

} // namespace
} // namespace voltaic::api

using namespace voltaic;
using namespace voltaic::api;

int voltaic_api_minor() { return VOLTAIC_API_MINOR; }

const char *voltaic_version() { return VOLTAIC_VERSION; }

const char *voltaic_error() {
  const void *message = pthread_getspecific(lastError);
  return message ? static_cast<const char *>(message) : "";
}

voltaic_status_t voltaic_model_load(const char *path, int threads, const char *device,
                                    voltaic_model_t **model) {
  return guarded(VOLTAIC_BAD_FILE, [&] {
    *required(model, "model") = nullptr;
    *model = new voltaic_model_t{
        loadEngine(required(path, "path"), threads, required(device, "device"))};
  });
}

void voltaic_model_free(voltaic_model_t *model) { delete model; }

voltaic_status_t voltaic_model_info(const voltaic_model_t *model,
                                    const voltaic_model_info_t **info) {
  return guarded(VOLTAIC_INTERNAL_ERROR, [&] {
    *required(info, "info") = &required(model, "model")->engine->signature.info();
  });
}

voltaic_status_t voltaic_state_create(const voltaic_model_t *model, int64_t seed,
                                      voltaic_state_t **state) {
  return withNewState(model, state, VOLTAIC_BAD_FILE, [&](State &made) { made.create(seed); });
}

voltaic_status_t voltaic_state_from_weights(const voltaic_model_t *model, int64_t seed,
                                            const char *path, voltaic_state_t **state) {
  return withNewState(model, state, VOLTAIC_BAD_FILE,
                      [&](State &made) { made.startFrom(seed, required(path, "path")); });
}

voltaic_status_t voltaic_state_restore(const voltaic_model_t *model, const char *path,
                                       voltaic_state_t **state) {
  return withNewState(model, state, VOLTAIC_BAD_FILE,
                      [&](State &made) { made.restore(required(path, "path")); });
}

voltaic_status_t voltaic_state_copy(const voltaic_state_t *state, voltaic_state_t **copy) {
  return guarded(VOLTAIC_INTERNAL_ERROR, [&] {
    *required(copy, "copy") = nullptr;
    State &original = required(state, "state")->state;
    makeState(original.engine, *copy, [&](State &made) { made.copyFrom(original); });
  });
}

void voltaic_state_free(voltaic_state_t *state) { delete state; }

voltaic_status_t voltaic_state_info(const voltaic_state_t *state,
                                    const voltaic_state_info_t **info) {
  return guarded(VOLTAIC_INTERNAL_ERROR,
                 [&] { *required(info, "info") = &required(state, "state")->state.info(); });
}

voltaic_status_t voltaic_state_save(voltaic_state_t *state, const char *path) {
  return withState(state, VOLTAIC_BAD_FILE, [&](State &own) { own.save(required(path, "path")); });
}

voltaic_status_t voltaic_save_weights(voltaic_state_t *state, const char *path) {
  return withState(state, VOLTAIC_BAD_FILE,
                   [&](State &own) { own.saveWeights(required(path, "path")); });
}

voltaic_status_t voltaic_get_weight(voltaic_state_t *state, const char *name,
                                    voltaic_output_t values) {
  return withState(state, VOLTAIC_INTERNAL_ERROR,
                   [&](State &own) { own.getWeight(required(name, "name"), values); });
}

voltaic_status_t voltaic_set_weight(voltaic_state_t *state, const char *name,
                                    voltaic_input_t values) {
  return withState(state, VOLTAIC_BAD_ARGUMENT,
                   [&](State &own) { own.setWeight(required(name, "name"), values); });
}

voltaic_status_t voltaic_fingerprint(voltaic_state_t *state, char *text, size_t size) {
  return withState(state, VOLTAIC_INTERNAL_ERROR, [&](State &own) {
    required(text, "text");
    if (size < VOLTAIC_FINGERPRINT_SIZE)
      refuse("a fingerprint takes {} bytes, not {}", VOLTAIC_FINGERPRINT_SIZE, size);
    text[own.fingerprint().copy(text, size - 1)] = '\0';
  });
}

voltaic_status_t voltaic_set_lr(voltaic_state_t *state, float lr) {
  return withState(state, VOLTAIC_INTERNAL_ERROR, [&](State &own) { own.setRate(lr); });
}

voltaic_status_t voltaic_set_length(voltaic_state_t *state, int64_t total_steps,
                                    int64_t steps_per_epoch) {
  return withState(state, VOLTAIC_INTERNAL_ERROR,
                   [&](State &own) { own.setLength(total_steps, steps_per_epoch); });
}

voltaic_status_t voltaic_set_rows(voltaic_state_t *state, int64_t rows, int shuffle) {
  return withState(state, VOLTAIC_INTERNAL_ERROR,
                   [&](State &own) { own.setRows(rows, shuffle != 0); });
}

voltaic_status_t voltaic_next_batch(voltaic_state_t *state, uint32_t *indices, size_t *count) {
  return withState(state, VOLTAIC_INTERNAL_ERROR, [&](State &own) {
    const rt::Members batch = own.nextBatch();
    *required(count, "count") = batch.size();
    std::ranges::copy(batch, required(indices, "indices"));
  });
}

voltaic_status_t voltaic_measure_inputs(voltaic_state_t *state, int64_t rows,
                                        const voltaic_input_t *inputs, size_t input_count) {
  return withState(state, VOLTAIC_BAD_ARGUMENT,
                   [&](State &own) { own.measure({rows, inputs, input_count}); });
}

voltaic_status_t voltaic_step(voltaic_state_t *state, int64_t rows, const voltaic_input_t *inputs,
                              size_t input_count, voltaic_input_t target) {
  return withState(state, VOLTAIC_BAD_INDEX,
                   [&](State &own) { own.step({rows, inputs, input_count, target}); });
}

voltaic_status_t voltaic_evaluate(voltaic_state_t *state, int64_t rows,
                                  const voltaic_input_t *inputs, size_t input_count,
                                  voltaic_input_t target) {
  return withState(state, VOLTAIC_BAD_INDEX,
                   [&](State &own) { own.evaluate({rows, inputs, input_count, target}); });
}

voltaic_status_t voltaic_infer(voltaic_state_t *state, int64_t rows, const voltaic_input_t *inputs,
                               size_t input_count, const voltaic_output_t *outputs,
                               size_t output_count) {
  return withState(state, VOLTAIC_BAD_INDEX, [&](State &own) {
    own.infer({rows, inputs, input_count}, outputs, output_count);
  });
}

voltaic_status_t voltaic_predict(const voltaic_model_t *model, int64_t rows,
                                 const voltaic_input_t *inputs, size_t input_count,
                                 const voltaic_output_t *outputs, size_t output_count) {
  return guarded(VOLTAIC_BAD_INDEX, [&] {
    Engine &engine = *required(model, "model")->engine;
    const voltaic_model_info_t &info = engine.signature.info();
    if (!info.embeds_weights)
      refuse<VOLTAIC_UNSUPPORTED>("`{}` was compiled without `--weights`, so it needs a state",
                                  info.name);
    const auto lock = engine.lock();
    engine.infer(schema::EntryKind::Predict, {rows, inputs, input_count}, {}, info.seed, outputs,
                 output_count);
  });
}

voltaic_status_t voltaic_shuffle(int64_t seed, int64_t epoch, uint32_t *order, size_t rows) {
  return guarded(VOLTAIC_INTERNAL_ERROR, [&] {
    inRange(seed, 0, INT64_MAX, "seed");
    inRange(epoch, 0, INT32_MAX, "epoch");
    const std::span members(required(order, "order"),
                            inRange(static_cast<int64_t>(rows), 1, INT32_MAX, "rows"));
    std::iota(members.begin(), members.end(), 0);
    rt::shuffle(members, rt::split(rt::streamKey(seed, rt::Stream::Order), epoch));
  });
}
