#include "runtime/backends/onednn/Plugin.h"

#include <oneapi/dnnl/dnnl.hpp>

#include <map>

// These belong to libgomp, which runs oneDNN's threads. Clang's OpenMP would be a second runtime.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
void omp_set_num_threads(int threads);
int omp_get_thread_num();
}
// NOLINTEND(readability-identifier-naming)

namespace voltaic::rt {
namespace {

using dnnl::memory;
using schema::OneDnnKind;
using Layouts = std::array<memory::desc, 3>;

constexpr auto kFloat = memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

/// oneDNN 2 takes an operation's arguments in a separate descriptor, which oneDNN 3 dropped.
template <typename Primitive, typename... Arguments, typename... Hint>
typename Primitive::primitive_desc describe(const dnnl::engine &engine,
                                            const std::tuple<Arguments...> &arguments,
                                            const Hint &...hint) {
#if DNNL_VERSION_MAJOR >= 3
  return std::make_from_tuple<typename Primitive::primitive_desc>(
      std::tuple_cat(std::tuple(engine), arguments, std::tuple(hint...)));
#else
  return {std::make_from_tuple<typename Primitive::desc>(arguments), engine, hint...};
#endif
}

/// An axis of size 1 has no stride of its own, but oneDNN wants one that a dense matrix could have.
memory::desc layoutOf(schema::StridedViewT view) {
  int64_t span = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    span = std::max(span, view.shape[axis] * view.strides[axis]);
  bool hasUnitStride = false;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.strides[axis] == 0)
      view.strides[axis] = hasUnitStride ? span : 1;
    hasUnitStride |= view.strides[axis] == 1;
  }
  return {view.shape, kFloat, view.strides};
}

/// A oneDNN primitive, with the reorders between our layouts and those that it asks for.
class Operation {
public:
  Operation(const dnnl::engine &engine, schema::OneDnnCallT call, int64_t sumLength) {
    shorten(call, sumLength);
    Layouts allowed;
    for (size_t index = 0; index < allowed.size(); ++index) {
      const schema::StridedViewT &view = *call.operands[index];
      ours[index] = memory(layoutOf(view), engine, DNNL_MEMORY_NONE);
      const bool isMatrix = call.kind == OneDnnKind::Matmul &&
                            std::min(view.strides.rbegin()[0], view.strides.rbegin()[1]) <= 1;
      allowed[index] =
          isMatrix ? layoutOf(view) : memory::desc(view.shape, kFloat, memory::format_tag::any);
    }
    prepare(engine, call, allowed);
  }

  void run(dnnl::stream &stream, void *const *operands) {
    for (size_t index = 0; index < ours.size(); ++index)
      ours[index].set_data_handle(operands[index]);
    for (const size_t factor : {0, 1})
      if (copies[factor])
        copies[factor].execute(stream, ours[factor], theirs[factor]);
    primitive.execute(stream, arguments);
    if (copies[kResult])
      copies[kResult].execute(stream, theirs[kResult], ours[kResult]);
    stream.wait();
  }

private:
  static constexpr size_t kResult = 2;

  static void shorten(schema::OneDnnCallT &call, int64_t sumLength) {
    std::vector<int64_t> &left = call.operands[0]->shape;
    std::vector<int64_t> &right = call.operands[1]->shape;
    if (call.kind == OneDnnKind::Matmul)
      left.back() = right.rbegin()[1] = sumLength;
    else if (call.kind == OneDnnKind::ConvolutionWeightGradient)
      left.front() = right.front() = sumLength;
  }

  void prepare(const dnnl::engine &engine, const schema::OneDnnCallT &call,
               const Layouts &allowed) {
    const auto &[first, second, result] = allowed;
    memory::dims gaps = call.dilations;
    for (int64_t &gap : gaps)
      --gap;
    const auto convolution = [&](const memory::desc &image, const memory::desc &filter,
                                 const memory::desc &output) {
      return std::tuple(kDirect, image, filter, output, call.strides, gaps, call.padding_before,
                        call.padding_after);
    };
    const auto forward = [&](const auto &operands) {
      return describe<dnnl::convolution_forward>(
          engine, std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operands));
    };
    switch (call.kind) {
    case OneDnnKind::Matmul:
      return bind(describe<dnnl::matmul>(engine, std::tuple(first, second, result)),
                  {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    case OneDnnKind::Convolution:
      return bind(forward(convolution(first, second, result)),
                  {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    case OneDnnKind::ConvolutionDataGradient: {
      const auto operands = convolution(result, second, first);
      return bind(describe<dnnl::convolution_backward_data>(engine, operands, forward(operands)),
                  {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC});
    }
    case OneDnnKind::ConvolutionWeightGradient: {
      const auto operands = convolution(first, result, second);
      return bind(describe<dnnl::convolution_backward_weights>(engine, operands, forward(operands)),
                  {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS});
    }
    }
  }

  void bind(const dnnl::primitive_desc &chosen, const std::array<int, 3> &roles) {
    primitive = dnnl::primitive(chosen);
    for (size_t index = 0; index < roles.size(); ++index) {
      const memory::desc wanted = chosen.query_md(dnnl::query::exec_arg_md, roles[index]);
      theirs[index] = ours[index];
      if (wanted != ours[index].get_desc()) {
        theirs[index] = memory(wanted, chosen.get_engine());
        copies[index] = index == kResult ? dnnl::reorder(theirs[index], ours[index])
                                         : dnnl::reorder(ours[index], theirs[index]);
      }
      arguments[roles[index]] = theirs[index];
    }
  }

  dnnl::primitive primitive;
  std::array<memory, 3> ours, theirs;
  std::array<dnnl::reorder, 3> copies;
  std::unordered_map<int, memory> arguments;
};

class Library final : public OneDnn {
public:
  explicit Library(int threads) : threads(threads) {}

  void run(const schema::OneDnnCallT &call, void *const *operands, int64_t sumLength) override {
    omp_set_num_threads(threads);
    if (sumLength == 0) {
      // oneDNN leaves the result of an empty sum unwritten. A result is dense, so this clears it.
      std::memset(operands[2], 0, layoutOf(*call.operands[2]).get_size());
      return;
    }
    operations.try_emplace({&call, sumLength}, engine, call, sumLength)
        .first->second.run(stream, operands);
  }

  void runOnEachThread(void (*work)(void *, int), void *context) override {
    std::pair job(work, context);
    const auto body = [](void *data) {
      const auto [function, argument] = *static_cast<decltype(job) *>(data);
      function(argument, omp_get_thread_num());
    };
    GOMP_parallel(body, &job, threads, 0);
  }

private:
  int threads;
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<std::pair<const schema::OneDnnCallT *, int64_t>, Operation> operations;
};

} // namespace
} // namespace voltaic::rt

voltaic::rt::OneDnn *voltaicOpenOneDnn(int threads) { return new voltaic::rt::Library(threads); }
