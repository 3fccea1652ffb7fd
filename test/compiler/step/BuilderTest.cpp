// Builds entries from C++ callbacks alone, and runs them on the reference interpreter.
#include "compiler/step/Builder.h"

#include "compiler/autograd/Passes.h"
#include "compiler/reference/Interpreter.h"

#include <gmock/gmock.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/PassManager.h>

#include <map>

namespace voltaic::step {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum vt::Elementwise;

/// Two one-weight models: a teacher `t * x` that learns the target, and a student `s * x` that
/// learns the teacher's output. Every number in the tests is exact in f32.
class TwoPhases : public testing::Test {
protected:
  using Results = std::map<std::string, std::vector<double>>;
  static constexpr int64_t kRows = 4;

  TwoPhases() {
    schema::addInput(dataset, schema::makeField(DType::F32, {}));
    dataset.target = std::make_unique<schema::FieldT>(schema::makeField(DType::F32, {}));
    dataset.split_sizes = {kRows, 0, 0};
    settings.rows_per_step = kRows;
  }

  mlir::Value predict(const NamedVariable &weight, mlir::Value x) {
    return b.apply(Mul, {weight.variable->current, x});
  }
  Terms squaredError(mlir::Value output, mlir::Value target) {
    mlir::Value miss = b.apply(Sub, {output, target});
    return {b.apply(Mul, {miss, miss})};
  }

  /// Descends with a momentum of 0.5, at the rate that the runtime passes.
  Phase teaching() {
    return {"teach",
            [this](Entry &, const Batch &batch, Measures &measures) {
              mlir::Value output = predict(teacher, batch.inputs[0]);
              measures.addLoss(squaredError(output, batch.target));
              measures.addMetric("output", {output});
            },
            {teacher},
            [](Entry &entry) { return entry.scalar(Role::LearningRate, DType::F32); },
            [this](Entry &entry, const UpdateRequest &request) {
              Variable &velocity =
                  tape.addVariable(vt::StateKind::OptimizerState, b.floatConstant(0));
              velocity.label = "velocity";
              entry.trace.update->state.push_back(&velocity);
              entry.trace.assign(
                  b, velocity,
                  b.apply(Fma, {b.floatConstant(0.5F), velocity.current, request.gradient}));
              return b.apply(Neg, b.apply(Mul, {request.rate, velocity.current}));
            }};
  }

  /// Descends plainly, at the rate 1/8.
  Phase distilling(std::vector<NamedVariable> parameters) {
    return {"distill",
            [this](Entry &, const Batch &batch, Measures &measures) {
              mlir::Value output = predict(student, batch.inputs[0]);
              measures.addLoss(squaredError(output, predict(teacher, batch.inputs[0])));
            },
            std::move(parameters), [this](Entry &) { return b.floatConstant(0.125F); },
            [this](Entry &, const UpdateRequest &request) {
              return b.apply(Neg, b.apply(Mul, {request.rate, request.gradient}));
            }};
  }

  void build(std::vector<Phase> phases, bool skipsNonFinite = false) {
    Client client;
    Builder builder(tape, client, {teacher, student}, [&](size_t) { return tape.key(); });
    builder.addTraining({dataset, settings, std::move(phases), skipsNonFinite});
    builder.addInference(
        [&](Entry &, const Builder::Tensors &x) {
          return Builder::Tensors{predict(student, x[0])};
        },
        kRows, schema::inputsOf(dataset));
    module = builder.finish();
    ASSERT_TRUE(mlir::succeeded(mlir::verify(*module)));
    mlir::PassManager passes(&context);
    vt::addDifferentiationPasses(passes);
    ASSERT_TRUE(mlir::succeeded(passes.run(*module)));
    run({EntryKind::InitWeights});
    run({EntryKind::InitOptimizer});
  }

  /// Updates `state`, and gives the other results as `Role name`.
  Results run(const EntryKey &key) {
    mlir::func::FuncOp entry = vt::findEntry(*module, key);
    std::vector<reference::Tensor> arguments;
    for (mlir::BlockArgument argument : entry.getArguments()) {
      auto &values = arguments.emplace_back(reference::Tensor::zeros(argument.getType())).values;
      if (auto name =
              entry.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), vt::kStateAttr))
        values = {state.at(name.str())};
      else if (const Role role = vt::portOf(argument).getRole(); ports.contains(role))
        values = ports.at(role);
    }
    Results others;
    const auto results = llvm::cantFail(reference::run(entry, arguments));
    for (auto [index, returned, result] : llvm::enumerate(vt::returnedBy(entry), results)) {
      if (vt::PortAttr port = vt::portOf(returned))
        others[fmt::format("{} {}", EnumNameRole(port.getRole()), port.getName().str())] =
            result.values;
      else
        state[entry.getResultAttrOfType<mlir::StringAttr>(index, vt::kStateAttr).str()] =
            result.values.front();
    }
    return others;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  Tape tape{context};
  vt::GraphBuilder &b = tape.builder();
  NamedVariable teacher{"t", &tape.addVariable(vt::StateKind::Weight, b.floatConstant(1))};
  NamedVariable student{"s", &tape.addVariable(vt::StateKind::Weight, b.floatConstant(0))};
  schema::DatasetT dataset;
  schema::TrainingT settings;
  mlir::OwningOpRef<mlir::ModuleOp> module;

  using State = std::map<std::string, double>;
  State state;
  /// The mean of x^2 is 2 and the target is 3x, so the gradient of `w * x` towards `v * x` is
  /// 4 (w - v).
  std::map<Role, std::vector<double>> ports{{Role::Input, {2, 0, -2, 0}},
                                            {Role::Target, {6, 0, -6, 0}},
                                            {Role::LiveRows, {kRows}},
                                            {Role::LearningRate, {0.125}}};
};

TEST_F(TwoPhases, TheSecondSeesWhatTheFirstHasLearnt) {
  build({teaching(), distilling({student})});
  EXPECT_EQ(state, (State{{"t", 1}, {"s", 0}, {"t/teach.velocity", 0}}));

  // The teacher's gradient of -8 takes it to 2, from which the student gets -8 as well.
  Results results = run({EntryKind::Train});
  EXPECT_EQ(state, (State{{"t", 2}, {"s", 1}, {"t/teach.velocity", -8}}));
  EXPECT_THAT(results["MetricSum teach.loss"], ElementsAre(32));
  EXPECT_THAT(results["MetricWeight teach.loss"], ElementsAre(kRows));
  EXPECT_THAT(results["MetricSum distill.loss"], ElementsAre(32));

  // The velocity is -4 - 4, and each phase has its own rate.
  ports[Role::LearningRate] = {0.0625};
  results = run({EntryKind::Train});
  EXPECT_EQ(state, (State{{"t", 2.5}, {"s", 1.75}, {"t/teach.velocity", -8}}));
  EXPECT_THAT(results["Record teach.lr"], ElementsAre(0.0625));
  EXPECT_THAT(results["Record distill.lr"], ElementsAre(0.125));
  EXPECT_THAT(run({EntryKind::Infer})["Prediction "], ElementsAre(3.5, 0, -3.5, 0));
}

TEST_F(TwoPhases, EvaluationMeasuresBothAndChangesNothing) {
  build({teaching(), distilling({student})});
  const State before = state;
  ports[Role::LiveRows] = {2};
  Results results = run({EntryKind::Evaluate});
  EXPECT_EQ(state, before);
  EXPECT_THAT(results["MetricSum teach.loss"], ElementsAre(16));
  EXPECT_THAT(results["MetricSum teach.output"], ElementsAre(2));
  EXPECT_THAT(results["MetricSum distill.loss"], ElementsAre(4));
  EXPECT_THAT(results["MetricWeight distill.loss"], ElementsAre(2));
}

TEST_F(TwoPhases, AShortBatchGetsItsOwnStep) {
  // Through the first update, each row affects the second phase's output for every other row.
  dataset.split_sizes = {kRows + 2, 0, 0};
  settings.last_batch = schema::LastBatch::Kept;
  build({teaching(), distilling({student})});
  EXPECT_TRUE(vt::causeOf(vt::findEntry(*module, {EntryKind::Train}), vt::kPaddingObstacleAttr));
  ports[Role::Input] = {2, 0};
  ports[Role::Target] = {6, 0};
  ports[Role::LiveRows] = {2};
  run(EntryKey{EntryKind::Train}.shortBatch(2));
  EXPECT_EQ(state, (State{{"t", 2}, {"s", 1}, {"t/teach.velocity", -8}}));
}

TEST_F(TwoPhases, MayUpdateOneParameterInTurn) {
  build({teaching(), distilling({teacher, student})});
  run({EntryKind::Train});
  // From 2 and 0, the second phase moves both by 1 towards each other.
  EXPECT_EQ(state, (State{{"t", 1}, {"s", 1}, {"t/teach.velocity", -8}}));
}

TEST_F(TwoPhases, NoGradientFlowsBackThroughAnEarlierUpdate) {
  // The teacher's new value depends on the student, through the first phase's gradient.
  Phase first = distilling({teacher});
  first.name = "first";
  build({first, distilling({student})});
  run({EntryKind::Train});
  EXPECT_EQ(state, (State{{"t", 0.5}, {"s", 0.25}}));
}

TEST_F(TwoPhases, GuardsNameWhatIsNotFinite) {
  build({teaching(), distilling({student})});
  ports[Role::LearningRate] = {3e38F};
  Results results = run({EntryKind::Train});
  EXPECT_THAT(results["NonFinite teach.loss"], ElementsAre(0));
  EXPECT_THAT(results["NonFinite t"], ElementsAre(1));
  EXPECT_THAT(results["NonFinite distill.loss"], ElementsAre(1));
}

TEST_F(TwoPhases, ASkippedStepUndoesBoth) {
  build({teaching(), distilling({student})}, /*skipsNonFinite=*/true);
  const State before = state;
  // The first phase stays finite, but the second one's loss overflows.
  ports[Role::LearningRate] = {0x1p80};
  Results results = run({EntryKind::Train});
  EXPECT_EQ(state, before);
  EXPECT_THAT(results["MetricSum skipped"], ElementsAre(1));
  EXPECT_THAT(results["MetricWeight teach.loss"], ElementsAre(0));
}

TEST_F(TwoPhases, RefusesAPhaseWithoutALossOrWithAnothersName) {
  auto errorOf = [&](std::vector<Phase> phases) -> std::string {
    try {
      build(std::move(phases));
    } catch (const std::invalid_argument &error) {
      return error.what();
    }
    return "";
  };
  Phase idle = teaching();
  idle.objective = [](Entry &, const Batch &, Measures &) {};
  EXPECT_THAT(errorOf({idle}), HasSubstr("needs a loss"));
  EXPECT_THAT(errorOf({teaching(), teaching()}), HasSubstr("`teach.loss` is taken"));
}

} // namespace
} // namespace voltaic::step
