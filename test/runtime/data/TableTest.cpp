#include "runtime/data/Table.h"
#include "runtime/data/Inputs.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

class Tables : public InScratchFolder {
protected:
  Split read(std::string_view text) {
    described = dataset;
    described.kind = schema::DatasetKind::Table;
    described.source = put("t.csv", text);
    warnings = describeDataset(described, hints);
    classes = described.num_classes;
    data = loadData(described, 0);
    return data.train;
  }

  /// The numbers that `infer` would give the model that was trained on the last table read.
  std::vector<double> infer(std::string_view text) {
    return inputsOf(readInputFile(put("x.csv", text), schema::inputsOf(described),
                                  data.preprocessing, warnings));
  }

  schema::DatasetT dataset, described;
  DatasetHints hints{2, 1, 0};
  std::vector<std::string> warnings;
  int64_t classes = 0;
  Data data;
};

TEST_F(Tables, EverySavedFormGivesTheCleanResult) {
  for (std::string_view text : {
           "a,b,y\n1.5,-2,3\n4,0.25,6\n",
           "1.5,-2,3\n4,0.25,6",
           "\uFEFF1.5,-2,3\r\n4,0.25,6\r\n",
           "a,b,y\r1.5,-2,3\r4,0.25,6\r",
           "a\tb\ty\n1.5\t-2\t3\n4\t0.25\t6\n",
           "a|b|y\n1.5|-2|3\n4|0.25|6\n",
           "\xEF\xBB\xBFResults;;\r\n;;\r\na;b;y\r\n1,5;-2;3\r\n4;0,25;6",
           "sep=;\na;b;y\n1.5;-2;3\n4;0.25;6\n",
           "1,5;-2,0;3,0\n4,0;0,25;6,0\n",
           "a,b,y\n\"1,5\",-2,3\n4,\"0,25\",6\n",
           "Trial \"B\", second try\nYear,2024\n\na,b,y\n1.5,-2,3\n4,0.25,6\n",
           "Year,2024\n\n1.5,-2,3\n4,0.25,6\n",
           "a,b,y\r\r\n1.5,-2,3\r\r\n4,0.25,6\r\r\n",
           "A title\n1.5,-2,3\n4,0.25,6\n",
           "\n\na,b,y,,\n,,\n1.5,-2,3,,\n  \n4,0.25,6,,\n,,,,\n",
           "\"a, \"\"x\"\"\",\"b\nc\",y\n \"1.5\" , \u22122, +3\n4e0,.25,6.\n",
           "# a,b,y\n1.5,-2,3\n4,0.25,6\n",
           "a,b,y\n1.5\u00A0,\u00A0\"-2\",3\n\u00A0\n4,0.25,6\n",
           "a;b;y\n1.500;-2.000;3.000\n4.000;0.250;6.000\n",
       }) {
    SCOPED_TRACE(text);
    const Split rows = read(text);
    EXPECT_THAT(inputsOf(rows), ElementsAre(1.5, -2, 4, 0.25));
    EXPECT_THAT(targetsOf(rows), ElementsAre(3, 6));
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(Tables, NamesThePlaceAndCauseOfBadInput) {
  for (const auto &example : std::vector<std::pair<std::string, std::string>>{
           {"", "t.csv has no rows of numbers"},
           {"a,b,y\n", "t.csv has no rows of numbers"},
           {"a,b,y\n1,2,3\n\n1,x,3\n", "t.csv:4: column `b`: `x` is not a plain number"},
           {"a,b,y\n1,x,3\n1,2,3\n", "t.csv:2: column `b`: `x` is not a plain number"},
           {"a,b,y\r\n1,2,3\r\n1,,3\r\n", "t.csv:3: column `b`: the cell is empty"},
           {"1,NA,3\n1,2,3\n", "t.csv:1: column 1: `NA` is not a plain number"},
           {"a,b,y\nNA,NA,NA\n1,2,3\n", "t.csv:2: column `a`: `NA` is not a plain number"},
           {"1,2,3\n1,nan,3\n", "`nan` is not a finite"},
           {"1,2,3\n1,1e39,3\n", "`1e39` is not a finite"},
           {"a,b,y\n1,2,3\n1,2\n1,2,3\n", "t.csv:3: this row has 2 cells, but the header has 3"},
           {"1,2,3\n1,2,3,4\n1,2,3\n", "t.csv:2: this row has 4 cells"},
           {"a,b,y\n1,2,3\n1,\"2,3\n1,2,3\n", "t.csv:3: a quote is opened and never closed"},
           {"a,b,c,y\n1,2,3,4\n", "has 4 columns, but the model needs 3"},
           {"a;b;y\n1.234;2,5;3\n", "`2,5` has a comma, but `1.234` on line 2 has a point"},
           {"a;b;y\n1.234;25;3\n", "t.csv:2: the point in `1.234` may be a decimal mark or a"},
           {"a;b;y\n1;2;3\n1.234,5;2;3\n", "save it with no thousands separators"},
           {"a,b,y,note\n1,2,3,x\n", "set the others aside with `ignore_cols`"},
           {"a\tb\ty\n1,234\t2\t3\n", "`1,234` may be a decimal mark or a thousands separator"},
           {std::string("\xFF\xFE\x31\0", 4), "is not UTF-8 text"},
       })
    EXPECT_FAILS(read(example.first), example.second);
}

TEST_F(Tables, WarnsOfADoubtfulHeader) {
  EXPECT_EQ(read("0,1,y\n1,2,3\n4,5,6\n").size(), 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("read as the header")));
  EXPECT_THAT(inputsOf(read(",a,b,y\n0,7,8,9\n")), ElementsAre(7, 8));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("row numbers")));
}

TEST_F(Tables, RefusesAFirstRowThatMayBeDataOrAHeader) {
  EXPECT_FAILS(read("0,1,2\n1,2,3\n4,5,6\n"), "t.csv:1: this row may be data, or a header");
  EXPECT_EQ(read("a,b,y\n0,1,2\n1,2,3\n4,5,6\n").size(), 3);
  EXPECT_FAILS(read("2019,2020,2021\n1,2,3\n"), "a header that counts years");
  EXPECT_FAILS(read("1.5,2x,3\n1,2,3\n4,5,6\n"), "t.csv:1: this row mixes words and numbers");
  EXPECT_FAILS(read("a,b\n1,2,3\n4,5,6\n"), "t.csv:1: this row has 2 cells, but the others have 3");
  dataset.ignore_cols = {"0"};
  EXPECT_FAILS(read("ann,NA,NA,NA\nbob,1,2,3\n"), "t.csv:1: column 1: `NA`");
  EXPECT_FAILS(read("n,a,b,y\nann,NA,NA,NA\nbob,1,2,3\n"), "t.csv:2: column `a`: `NA`");
  EXPECT_FAILS(read("ann,,,\nbob,1,2,3\n"), "t.csv:1: this row has 1 cell, but");
}

TEST_F(Tables, AColumnThatTheScriptNamesShowsTheHeader) {
  dataset.ignore_cols = {"land"};
  EXPECT_THAT(inputsOf(read("land,2019,2020,2021\nPeru,1,2,3\n")), ElementsAre(1, 2));
  EXPECT_THAT(infer("2020,2019\n5,4\n"), ElementsAre(4, 5));
}

TEST_F(Tables, OfWordsNeedEvidenceThatTheFirstRowIsData) {
  hints = {};
  dataset.id_cols = {"0"};
  dataset.label_col = "1";
  const std::string rows = "red,cherry\ngreen,lime\nred,apple\n";
  EXPECT_EQ(read(rows).size(), 3);
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_FAILS(read("colour,fruit\n" + rows), "t.csv:1: this row, which begins with `colour`, may");
  dataset.id_cols = {"colour"};
  EXPECT_FAILS(read("colour,fruit\n" + rows + "colour,fruit\n"), "t.csv:5: this row repeats the");
  read("colour,fruit\n" + rows);
  EXPECT_THAT(infer("green\nred\n"), ElementsAre(0, 1));
  EXPECT_FAILS(infer("shade\ngreen\nred\n"), "a header with the training table's names (`colour`)");
}

TEST_F(Tables, LeaveOutNoColumnOfNumbersUnasked) {
  hints.outputWidth = 2;
  dataset.label_col = "y";
  const std::string rows = "id,a,b,y\n7,1,2,0\n8,3,4,1\n";
  EXPECT_FAILS(read(rows), "takes 2 inputs, but t.csv has 3 columns for them: `id`, `a`, `b`");
  dataset.ignore_cols = {"id"};
  EXPECT_THAT(inputsOf(read(rows)), ElementsAre(1, 2, 3, 4));
}

TEST_F(Tables, InferFindsColumnsByTheirPlacesInTraining) {
  dataset.ignore_cols = {"0", "2"};
  dataset.target_cols = {"3"};
  for (const std::string header : {"", "id,a,day,y,b\n"}) {
    read(header + "70,1,9,5,2\n");
    for (const char *text : {"70,1,9,5,2\n", "70,1,9,2\n", "1,5,2\n", "1,2\n", ",a,b\n0,1,2\n"})
      EXPECT_THAT(infer(text), ElementsAre(1, 2)) << header << text;
    EXPECT_FAILS(infer("3,70,1,9,5,2\n"), "x.csv has 6 columns, and nothing tells which");
  }
  EXPECT_FAILS(infer("b,c\n1,2\n"), "x.csv has no column `a`");

  // The third column is either the target, or an input after the id.
  dataset.ignore_cols = {"0"};
  read("70,1,2,5\n");
  EXPECT_FAILS(infer("70,1,2\n"), "x.csv has 3 columns, and nothing tells which");
}

TEST_F(Tables, ThePropertiesTellThePlacesThatWereNotRecorded) {
  dataset.ignore_cols = {"2", "0"};
  read("70,1,9,2,5\n");
  EXPECT_EQ(described.preprocessing->column_uses, "-i-it");
  described.preprocessing->column_uses.clear();
  EXPECT_EQ(usesOf(described), "-i-it");
}

TEST_F(Tables, InferTakesNoIdForAnInputOfAnUnknownTable) {
  read("1,2,3\n");
  data.preprocessing = {};
  EXPECT_THAT(infer("a,b,y\n4,5,6\n"), ElementsAre(4, 5));
  EXPECT_FAILS(infer("Id,a,b\n4,5,6\n"), "the first looks like an id");
  EXPECT_FAILS(infer("11,5,6\n12,5,6\n13,5,6\n"), "the first looks like an id");
}

TEST_F(Tables, InferSkipsNoRow) {
  read("a,b,y\n1,2,3\n");
  EXPECT_THAT(infer("Title,\n,\na,b\n1,2\n\n3,4\n\n"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(infer("Title,\n,\n1,2\n3,4\n,\n,\n"), ElementsAre(1, 2, 3, 4));
  EXPECT_FAILS(infer("a;b\n1;2\n;\n3;4\n"), "x.csv:3: this row is empty");
  EXPECT_FAILS(infer("\t\n1\t2\n"), "x.csv:1: this row is empty");
  EXPECT_FAILS(infer("a,b\n1,2\n\"\",\"\""), "x.csv:3: this row is empty");
  EXPECT_FAILS(infer("0,1\n1,0\n3,0\n"), "x.csv:1: this row may be data, or a header");
  EXPECT_THAT(infer("0,1\n"), ElementsAre(0, 1));

  hints.inputWidth = 1;
  read("a,y\n1,3\n");
  EXPECT_THAT(infer("\n0\r\r\n1\r\r\n\n\n"), ElementsAre(0, 1));
  EXPECT_FAILS(infer("a\n1\n\n2\n"), "x.csv:3: this row is empty");
  EXPECT_FAILS(infer("0\n1.5\n2.0\n"), "as pandas does");
}

TEST_F(Tables, ASeriesHasNoGaps) {
  dataset.context = 1;
  EXPECT_FAILS(read("v\n1\n2\n\n4\n"), "t.csv:4: this row is empty");
}

TEST_F(Tables, FindsLabelsByIndexOrName) {
  hints.outputWidth = 0;
  for (const char *column : {"1", "Kind", "kind"}) {
    dataset.label_col = column;
    const Split rows = read("a,Kind,b,note\n1,2,3,one\n4,0.0,6,\n7,1,9,three\n");
    EXPECT_THAT(inputsOf(rows), ElementsAre(1, 3, 4, 6, 7, 9));
    EXPECT_THAT(targetsOf(rows), ElementsAre(2, 0, 1));
    EXPECT_EQ(classes, 3);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("leaves out column `note`")));
  }
  EXPECT_FAILS(read("a,b,y\n1,2,0\n"), "the columns of t.csv are `a`, `b`, `y`");
  EXPECT_FAILS(read("1,2,0\n"), "has no header");
  dataset.label_col = "3";
  EXPECT_FAILS(read("1,2,0\n"), "go from 0 to 2");
}

TEST_F(Tables, RefusesLabelsOutOfRange) {
  hints.outputWidth = 4;
  dataset.label_col = "y";
  for (std::string label : {"4", "-1", "1.5"})
    EXPECT_FAILS(read("a,b,y\n1,2,3\n1,2," + label),
                 "t.csv:3: column `y`: the label is " + label +
                     ", but must be a whole number from 0 to 3");
  EXPECT_FAILS(read("a,b,y\n1,2,1\n1,2,NA\n"), "t.csv:3: column `y`: `NA` is not a plain number");
}

TEST_F(Tables, MatchesATestTableByItsHeader) {
  dataset.test_source = put("test.csv", "y,B,a\n9,8,7\n");
  read("a,b,y\n1,2,3\n");
  EXPECT_THAT(inputsOf(data.test), ElementsAre(7, 8));
  EXPECT_THAT(targetsOf(data.test), ElementsAre(9));
  put("test.csv", "p,q,r\n9,8,7\n");
  EXPECT_FAILS(read("a,b,y\n1,2,3\n"), "test.csv has no column `a`, which the model was trained");
  put("test.csv", "a,b,id\n9,8,7\n");
  EXPECT_FAILS(read("a,b,y\n1,2,3\n"), "test.csv has no column `y`");
  dataset.target_cols = {"2"};
  EXPECT_FAILS(read("a,b,y\n1,2,3\n"), "test.csv has no column `y`");
}

TEST_F(Tables, MatchesTargetsAndLabelsByName) {
  hints.outputWidth = 2;
  dataset.test_source = put("test.csv", "a,b,v,u\n1,2,4,3\n");
  read("a,b,u,v\n1,2,3,4\n");
  EXPECT_THAT(targetsOf(data.test), ElementsAre(3, 4));
  dataset.label_col = "2";
  put("test.csv", "y,a,b\n1,5,0\n");
  read("a,b,y\n1,2,0\n");
  EXPECT_THAT(inputsOf(data.test), ElementsAre(5, 0));
  EXPECT_THAT(targetsOf(data.test), ElementsAre(1));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Tables, NeverSkipsARowSilently) {
  EXPECT_FAILS(read("a,b,c\n12%,5%,3%\n7%,1%,2%\n0,0,0\n"), "t.csv:2: column `a`: `12%`");
  read("a,b,c\nm,s,kg\n1,2,3\n");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("t.csv:1: this row is skipped, and line 2 is read")));
  dataset.target_cols = {"c"};
  EXPECT_FAILS(read("a,b,c\nm,s,kg\n1,2,3\n"), "t.csv:2: column `a`: `m` is not a plain number");
}

TEST_F(Tables, KnowsTheDefaultHeaderOfPandas) {
  EXPECT_THAT(inputsOf(read(",0,1,2\n0,7,8,9\n1,4,5,6\n")), ElementsAre(7, 8, 4, 5));
}

TEST_F(Tables, NumbersWordsInSortedOrder) {
  dataset.label_col = "y";
  hints = {};
  EXPECT_THAT(targetsOf(read("a,y\n1,dog\n2,cat\n3,none\n4,dog\n")), ElementsAre(1, 0, 2, 1));
  EXPECT_THAT(described.preprocessing->labels, ElementsAre("cat", "dog", "none"));
  EXPECT_EQ(classes, 3);
  EXPECT_THAT(warnings, IsEmpty());
  read("a,y\n1,Cat\n2,cat\n");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("`Cat` and `cat`, which count as different")));
  EXPECT_THAT(targetsOf(read("a,y\n1,caf\u00e9\n2,cafe\u0301\n")), ElementsAre(0, 0));
  read("a,y\n1,0\n2,1\n3,l\n");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("has both `0` and `l`")));
  dataset.test_source = put("test.csv", "a,y\n1,cat\n1,cow\n");
  EXPECT_FAILS(read("a,y\n1,dog\n2,cat\n"), "test.csv:3: column `y`: the label `cow` is not in");
}

TEST_F(Tables, PicksColumnsByRole) {
  hints = {};
  dataset.id_cols = {"item", "0"};
  dataset.ignore_cols = {"when"};
  dataset.target_cols = {"stars"};
  dataset.test_source = put("test.csv", "stars,price,item,user\n1,2,9.0,zoe\n");
  const Split rows = read("user,when,item,stars,price\nbob,May 1,10,4,0.5\nal,May 2,9,5,0.25\n");
  EXPECT_THAT(inputsOf(rows), ElementsAre(0.5, 0.25));
  EXPECT_THAT(inputsOf(rows, 1), ElementsAre(1, 0));
  EXPECT_THAT(inputsOf(rows, 2), ElementsAre(1, 0));
  EXPECT_THAT(targetsOf(rows), ElementsAre(4, 5));
  EXPECT_THAT(inputsOf(data.test, 1), ElementsAre(0));
  EXPECT_THAT(inputsOf(data.test, 2), ElementsAre(2));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("test.csv:2: the id `zoe` is not in the training")));

  // Without a header, the columns stand in the training table's order.
  const Split given = readInputFile(put("x.csv", "bob,9,7\n"), schema::inputsOf(described),
                                    data.preprocessing, warnings);
  EXPECT_THAT(inputsOf(given), ElementsAre(7));
  EXPECT_THAT(inputsOf(given, 1), ElementsAre(0));
  EXPECT_THAT(inputsOf(given, 2), ElementsAre(1));

  dataset.ignore_cols = {"stars"};
  EXPECT_FAILS(read("user,item,stars\nal,9,5\n"), "`stars`, which already has another use");
}

TEST_F(Tables, MayHoldOnlyWords) {
  hints = {};
  dataset.id_cols = {"colour"};
  dataset.label_col = "fruit";
  const Split rows = read("Fruit, by colour\n\ncolour;fruit\nred;cherry\ngreen;lime\nred;apple\n");
  EXPECT_THAT(inputsOf(rows), ElementsAre(1, 0, 1));
  EXPECT_THAT(targetsOf(rows), ElementsAre(1, 2, 0));
}

TEST_F(Tables, KeepTheGivenShape) {
  hints = {};
  dataset.shape = {1, 2, 2};
  read("1,2,3,4,5\n");
  EXPECT_THAT(described.inputs[0]->shape, ElementsAre(1, 2, 2));
}

TEST_F(Tables, AreStandardizedByTheTrainingSplitAlone) {
  dataset.standardize = true;
  dataset.val_split = 0.34;
  read("1,5,0\n5,5,0\n1000,9,0\n");
  EXPECT_THAT(data.preprocessing.statistics[0]->mean, ElementsAre(3, 5));
  EXPECT_THAT(data.preprocessing.statistics[0]->deviation, ElementsAre(2, 1));
  EXPECT_THAT(
      inputsOf(readInputCells({{"7", "6"}}, schema::inputsOf(described), data.preprocessing)),
      ElementsAre(2, 1));
}

TEST_F(Tables, HashesTheNumbersAndNotTheFile) {
  const auto hashOf = [&](std::string_view text) {
    read(text);
    return data.hash();
  };
  EXPECT_EQ(hashOf("a,b,y\n1.5,2,3\n"), hashOf("1,5;2;3"));
  EXPECT_NE(hashOf("1.5,2,3\n"), hashOf("1.5,2,4\n"));
}

TEST_F(Tables, DamageGivesAnErrorOrConsistentRows) {
  hints.outputWidth = 3;
  dataset.label_col = "y";
  std::mt19937 random(2);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const std::string text = damage("Title\n\"a\",b,y\r\n1.5,-2,0\n\"4\",1e3,2\n7,8,1\n", random);
    refused += refuses([&] {
      const Split rows = read(text);
      EXPECT_EQ(std::ssize(inputsOf(rows)), 2 * rows.size());
      EXPECT_THAT(targetsOf(rows), testing::Each(testing::AnyOf(0, 1, 2)));
    });
  }
  EXPECT_GT(refused, 0);
}

TEST_F(Tables, NamesMatchInAnyCaseAndHoweverAccentsAreStored) {
  for (const char *name : {"GRÖSSE", "gro\u0308ße"}) {
    dataset.target_cols = {name};
    EXPECT_THAT(targetsOf(read("Größe,a,b\n7,1,2\n")), ElementsAre(7)) << name;
  }
  dataset.target_cols = {"Mass"};
  EXPECT_THAT(targetsOf(read("mass,Mass,b\n7,1,2\n")), ElementsAre(1));
  EXPECT_FAILS(read("mass,MASS,b\n7,1,2\n"), "`Mass` could be column `mass` or column `MASS`");
}

TEST_F(Tables, ALabelTooManyIsPointedOut) {
  dataset.label_col = "y";
  hints.outputWidth = 2;
  const std::string rows = "a,b,y\n1,2,red fox\n1,2,wolf\n1,2,wolf\n1,2,red\u00A0fox\n";
  EXPECT_THAT(targetsOf(read(rows)), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(warnings, IsEmpty());
  read(rows + "1,2,wofl\n");
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("3 different labels; the rarest is `wofl` on line 6")));
  dataset.num_classes = 2;
  EXPECT_FAILS(read(rows + "1,2,wofl\n"), "the rarest is `wofl` on line 6");
}

TEST_F(Tables, ThatAreTooLargeAreRefusedUnread) {
  dataset.kind = schema::DatasetKind::Table;
  dataset.source = put("t.csv", "a,b,y\n");
  fs::resize_file("t.csv", uint64_t{5} << 30);
  EXPECT_FAILS(describeDataset(dataset, hints), "t.csv is larger than the limit of 4.00 GiB");
}

} // namespace
} // namespace voltaic::rt
