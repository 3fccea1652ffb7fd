#include "compiler/driver/script/DryRun.h"
#include "compiler/driver/script/Executor.h"
#include "compiler/driver/script/Queries.h"
#include "test/compiler/driver/Workspace.h"

#include <sstream>

namespace voltaic::driver {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Statements = Workspace;

TEST_F(Statements, AreUnrolledAndKeepTheirLines) {
  const auto &statements =
      evaluated(kDeclarations + kTrain + "for i in 0..2\n    print i\nsave net as \"w\"\n")
          .script()
          .statements;
  ASSERT_EQ(statements.size(), 4U);
  EXPECT_TRUE(statements[0].as<action::Train>());
  EXPECT_EQ(std::get<action::Print>(statements[1].action).text, "0");
  EXPECT_EQ(std::get<action::Print>(statements[2].action).text, "1");
  EXPECT_EQ(std::get<action::Save>(statements[3].action).path, "w");
  EXPECT_EQ(statements[3].span.start().line, 9U);
  EXPECT_EQ(statements[3].program, statements[0].program);
}

TEST_F(Statements, ALoadGetsTheProgramOfALaterTrain) {
  const auto &statements =
      evaluated(kDeclarations + "load net as \"w\"\n" + kTrain).script().statements;
  ASSERT_EQ(statements.size(), 2U);
  ASSERT_NE(statements[0].program, nullptr);
  EXPECT_EQ(statements[0].program, statements[1].program);
}

TEST_F(Statements, OnlyEarlierPrintsSurviveAnError) {
  CompilationUnit &unit = unitOf(kDeclarations + kTrain + "print 1\nerror(\"no\")\nprint 2\n");
  EXPECT_FALSE(unit.evaluate());
  ASSERT_EQ(unit.script().statements.size(), 1U);
  EXPECT_EQ(std::get<action::Print>(unit.script().statements[0].action).text, "1");
}

TEST_F(Statements, TrainedWeightsAreFollowedThroughFiles) {
  const auto inherited = [&](const std::string &between) {
    return inheritedWeights(evaluated(kDeclarations + kTrain + between + kTrain).script(), 1);
  };
  const auto direct = inherited("");
  ASSERT_EQ(direct.size(), 2U);
  EXPECT_EQ(direct.begin()->second.trainIndex, 0);
  EXPECT_EQ(direct.begin()->second.name, direct.begin()->first);
  EXPECT_EQ(inherited("save net as \"w\"\nload net as \"./w\"\n").size(), 2U);
  EXPECT_TRUE(inherited("save net as \"w\"\nload net as \"other\"\n").empty());
}

TEST_F(Statements, ALibraryListsOnlyTheLastLoadBeforeItsTrain) {
  CompilationUnit &unit = evaluated(kDeclarations + "load net as \"a\"\nload net as \"b\"\n" +
                                    kTrain + "load net as \"c\"\n");
  schema::ProgramT program;
  listLoads(unit.script(), unit.select(""), /*keepsPaths=*/false, program);
  ASSERT_EQ(program.loads.size(), 1U);
  EXPECT_EQ(program.loads[0]->file, "b");
  EXPECT_TRUE(program.trained_earlier.empty());
}

TEST_F(Statements, ADryRunReportsEveryMissingFileAndWritesNone) {
  CompilationUnit &unit = evaluated(kDeclarations + kTrain +
                                    "save net as \"w\"\nload net as \"w\"\n"
                                    "load net as \"absent\"\nload net as \"gone\"\n");
  dryRun(unit);
  std::vector<int64_t> lines;
  for (const lang::Diagnostic &diagnostic : unit.diagnostics().all())
    lines.push_back(diagnostic.span.start().line);
  EXPECT_THAT(lines, ElementsAre(9, 10));
  EXPECT_FALSE(std::filesystem::exists("w"));
}

class Execution : public Workspace {
protected:
  ScriptOutcome run(const std::string &text) {
    options.quiet = true;
    options.threads = 1;
    const auto collect = [&](const Result &result) {
      if (const auto *line = std::get_if<result::Line>(&result))
        lines.push_back(line->text);
      if (const auto *prediction = std::get_if<result::Prediction>(&result))
        predictions.push_back(prediction->outputs.at(0).at(0));
    };
    return runScript(unitOf(text), options, collect, {log});
  }

  ScriptOptions options;
  std::ostringstream log;
  std::vector<std::string> lines;
  std::vector<float> predictions;
};

TEST_F(Execution, LaterStatementsSeeTheWeightsOfEarlierOnes) {
  const std::string infer = "infer net\n    input 1 2\n";
  options.outputFolder = "moved";
  ASSERT_EQ(run(kDeclarations + infer + "save net as \"w\"\n" + kTrain + infer +
                "load net as \"w\"\n" + infer),
            ScriptOutcome::Finished)
      << log.str();
  ASSERT_EQ(predictions.size(), 3U);
  EXPECT_NE(predictions[1], predictions[0]);
  EXPECT_EQ(predictions[2], predictions[0]);
  EXPECT_TRUE(std::filesystem::exists("moved/w"));
  EXPECT_FALSE(std::filesystem::exists("w"));
}

TEST_F(Execution, EndsAtAPausedTrain) {
  options.stopAfter = 1;
  EXPECT_EQ(run(kDeclarations + "print 1\n" + kTrain + "print 2\n"), ScriptOutcome::Paused);
  EXPECT_THAT(lines, ElementsAre("1"));
}

TEST_F(Execution, DoesNotStartIfALaterStatementWouldFail) {
  EXPECT_EQ(run(kDeclarations + "print 1\nload net as \"absent\"\n"), ScriptOutcome::Failed);
  EXPECT_THAT(lines, ElementsAre());
  EXPECT_THAT(log.str(), HasSubstr("test.vt:6"));
}

} // namespace
} // namespace voltaic::driver
