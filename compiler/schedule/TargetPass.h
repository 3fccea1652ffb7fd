// The base of the module passes that depend on a target.
#pragma once

#include "compiler/schedule/Target.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace voltaic::schedule {

/// `Derived` defines `void run(const Target &)`.
template <typename Derived>
class TargetPass : public mlir::PassWrapper<Derived, mlir::OperationPass<mlir::ModuleOp>> {
  friend Derived;
  using Base = mlir::PassWrapper<Derived, mlir::OperationPass<mlir::ModuleOp>>;

  TargetPass() = default;
  TargetPass(const TargetPass &other) : Base(other), given(other.given) {}

public:
  static std::unique_ptr<mlir::Pass> create(const Target &target) {
    auto pass = std::make_unique<Derived>();
    pass->given = target;
    return pass;
  }

  void runOnOperation() override {
    if (std::optional<Target> target = given ? given : findTarget(targetName))
      return static_cast<Derived *>(this)->run(*target);
    this->getOperation().emitError("unknown target ") << targetName;
    this->signalPassFailure();
  }

private:
  std::optional<Target> given;
  mlir::Pass::Option<std::string> targetName{*this, "target",
                                             llvm::cl::desc("x86-64-v3, x86-64-v4 or aarch64"),
                                             llvm::cl::init("x86-64-v3")};
};

} // namespace voltaic::schedule
