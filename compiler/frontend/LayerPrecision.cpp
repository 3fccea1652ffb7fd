#include "compiler/frontend/LayerPrecision.h"

#include <llvm/ADT/SetOperations.h>

namespace voltaic::frontend {

Int8Request findInt8Request(Interpreter &interpreter, const Members &members,
                            TrainSettings &settings) {
  llvm::DenseSet<const Persistent *> kept;
  if (settings.keepFp32) {
    interpreter.moveTo(settings.keepFp32->span);
    kept = matchWeights(members, settings.keepFp32->value, "`keep_fp32`");
  }
  Int8Request request;
  if (settings.forbidsInt8)
    return request;

  llvm::DenseSet<const Persistent *> wanted;
  auto apply = [&](const Choice &precision, const Members &scope) {
    const bool isInt8 = precision.text == "int8";
    if (isInt8 && !request.span)
      request.span = precision.span;
    for (const NamedTensor &member : scope.tensors)
      if (isInt8)
        wanted.insert(member.tensor);
      else
        wanted.erase(member.tensor);
  };
  if (settings.precision)
    apply(*settings.precision, members);
  // A layer comes after the model that holds it, so the innermost `precision` counts. But a weight
  // that it shares with an fp32 layer beside it stays in fp32.
  llvm::StringSet<> shown;
  std::vector<Members> exact;
  for (const Instance *layer : llvm::drop_begin(members.models))
    if (const Maybe &own = layer->settings->precision) {
      Members inside = findMembers(interpreter, *layer);
      llvm::DenseSet<const Persistent *> shared;
      for (const Members &other : exact)
        if (!llvm::is_contained(other.models, layer))
          for (const NamedTensor &member : other.tensors)
            if (!wanted.contains(member.tensor))
              shared.insert(member.tensor);
      apply(*own, inside);
      llvm::set_subtract(wanted, shared);
      if (own->text == "fp32")
        exact.push_back(std::move(inside));
      if (shown.insert(layer->name).second)
        addSetting(settings.shown, fmt::format("{}.precision", layer->name), own->text,
                   own->origin);
    }
  for (const NamedTensor &member : members.tensors)
    if (wanted.contains(member.tensor) && !kept.contains(member.tensor))
      request.weights.insert(member.name);
  return request;
}

void warnOfIdleRequest(Interpreter &interpreter, const Int8Request &request,
                       llvm::ArrayRef<step::Product> products) {
  using step::Product;
  auto work = [](const Product &product) {
    return product.verdict == Product::Verdict::TooSmall
               ? product.rows * product.outputs * product.terms
               : 0;
  };
  const Product *largest = std::ranges::max_element(products, {}, work);
  std::string help = "`voltaic explain` gives the reason for each product";
  if (request.weights.empty())
    help = "every weight is kept in fp32";
  else if (largest != products.end() && work(*largest) > 0)
    help = fmt::format("the largest dense layer has M = {} rows, K = {} inputs and N = {} outputs, "
                       "but int8 pays only if 1/M + 1/N + 1/K is at most 1/{}",
                       largest->rows, largest->terms, largest->outputs, step::kLeastInt8Size);
  interpreter.diagnostics()
      .warning(request.span, "no product runs in int8, so the model trains in fp32")
      .help(help);
}

} // namespace voltaic::frontend
