#include "runtime/abi/Entries.h"
#include "runtime/data/Buckets.h"
#include "runtime/data/Describe.h"
#include "runtime/data/Repeats.h"
#include "test/runtime/Fixture.h"

#include <fmt/ranges.h>

#include <set>

namespace voltaic::rt {
namespace {

using Tokens = std::vector<int32_t>;

Tokens paddedRow(const Feed &feed, uint32_t row) {
  Tokens tokens(feed.array->rowWidth());
  feed.array->copy(row * std::ssize(tokens), std::ssize(tokens), tokens.data());
  return tokens;
}

class RaggedRows : public InScratchFolder {
protected:
  RaggedRows() {
    declared.kind = schema::DatasetKind::Ragged;
    schema::addInput(declared, {});
  }

  void giveBuckets(std::vector<int64_t> lengths) {
    declared.buckets_given = true;
    declared.inputs.front()->buckets = std::move(lengths);
  }

  Data read(std::string_view content, const std::string &name = "r.jsonl", int64_t batch = 2) {
    dataset = declared;
    dataset.source = put(name, content);
    warnings = describeDataset(dataset, {0, 0, batch});
    return loadData(dataset, 0);
  }

  schema::DatasetT declared, dataset;
  Warnings warnings;
};

TEST_F(RaggedRows, AreTheSameDataHoweverTheyWereSaved) {
  const std::string clean = read("{\"text\": \"b, 1, \u00e9\", \"label\": \"no\"}\n"
                                 "{\"text\": \"7\", \"label\": \"yes\"}\n")
                                .hash();
  EXPECT_THAT(dataset.preprocessing->characters, ElementsAre(" ", ",", "1", "7", "b", "\u00e9"));
  EXPECT_THAT(dataset.preprocessing->labels, ElementsAre("no", "yes"));
  EXPECT_EQ(dataset.vocabulary, 7);
  for (const auto &[name, content] : std::vector<std::pair<std::string, std::string>>{
           {"r.JSONL", "\uFEFF\r\n {\"Label\": \"no\", \"id\": [{}], \"Text\": \"b, 1, "
                       "e\\u0301\"}\r\n\r\n{\"text\":\"7\",\"label\":\"yes\"}"},
           {"r.csv", "text,label\n\"b, 1, \u00e9\",no\n7,yes\n"},
           {"r.csv", "Reviews\r\n\r\nid;LABEL;Text\r\n1;no;b, 1, \u00e9\r\n2;yes;7"},
           {"r.tsv", "label\ttext\nno\tb, 1, \u00e9\nyes\t7\n"}}) {
    EXPECT_EQ(read(content, name).hash(), clean) << content;
    EXPECT_THAT(warnings, IsEmpty()) << content;
  }
}

TEST_F(RaggedRows, SplitIntoWordsOrComeAsWords) {
  const std::string listed = read(R"({"tokens": ["to", "be", "to"], "label": true})").hash();
  declared.splits_words = true;
  const Data data = read(R"({"text": " to  be\nto", "label": true})");
  EXPECT_EQ(data.hash(), listed);
  EXPECT_THAT(data.preprocessing.words, ElementsAre("be", "to"));
  EXPECT_THAT(paddedRow(data.train.rows->buckets[0]->inputs[0], 0),
              ElementsAre(1, 0, 1, -1, -1, -1, -1, -1));
}

TEST_F(RaggedRows, LoseTheLabelsOfTheTokensThatAreCut) {
  giveBuckets({3});
  declared.inputs.front()->truncates = true;
  const Data data = read(R"({"ids": [4, 5, 6, 7], "labels": ["O", -100, "B", "X"]})"
                         "\n"
                         R"({"ids": [1.0], "labels": ["B"]})");
  EXPECT_THAT(data.preprocessing.labels, ElementsAre("B", "O"));
  const Rows &bucket = *data.train.rows->buckets[0];
  EXPECT_THAT(valuesOf(*bucket.inputs[0].array), ElementsAre(4, 5, 6, 1, -1, -1));
  EXPECT_THAT(valuesOf(*bucket.target.array), ElementsAre(1, -100, 0, 0, -100, -100));
}

TEST_F(RaggedRows, GiveLongerTestRowsABucketOfTheirOwn) {
  declared.test_source = put("t.jsonl", R"({"ids": [9, 1, 1, 1, 1, 1, 1, 1, 1], "label": 0})");
  read(R"({"ids": [1], "label": 1})");
  EXPECT_THAT(dataset.inputs.front()->buckets, ElementsAre(8, 16));
  EXPECT_THAT(dataset.bucket_sizes[1]->rows, ElementsAre(0, 0, 1));
  EXPECT_EQ(dataset.vocabulary, 10);
}

TEST_F(RaggedRows, NameTheLineThatCannotBeUsed) {
  for (const auto &[second, message] : std::vector<std::pair<std::string, std::string>>{
           {R"({"ids": [], "label": 0})", "the sequence is empty"},
           {R"({"ids": [1], "label": 0)", "the JSON breaks off"},
           {R"({'ids': [1], 'label': 0})", "the JSON is malformed at byte 2"},
           {R"({"ids": [1], "label": 0},)", "the JSON is malformed at byte 25"},
           {"[", "this line begins a list"},
           {"12", "`12` is not an object"},
           {R"({"ids": [1e999], "label": 0})", "a number on this line is too large"},
           {R"({"ids": [1, -1], "label": 0})", "item 2 of `ids` is `-1`"},
           {R"({"ids": [1.5], "label": 0})", "item 1 of `ids` is `1.5`"},
           {R"({"ids": [4294967297], "label": 0})", "item 1 of `ids` is `4294967297`"},
           {R"({"ids": 3, "label": 0})", "`ids` is `3`, but must be a text"},
           {R"({"ids": "a", "label": 0})", "this row has a text, but line 1 has a list of ids"},
           {R"({"ids": [1]})", "this line has no key `label`"},
           {R"({"ids": [1], "label": null})", "`label` is null"},
           {R"({"ids": [1], "label": [0]})", "`label` has `[0]`, where one number or word"},
           {R"({"ids": [1], "label": -1})", "column `label`: the label is -1"},
           {"{\"ids\": \"caf\xE9\"}", "this line is not UTF-8"},
           {std::string(100, '['), "this line nests more than 64 deep"},
           {fmt::format(R"({{"ids": {}, "label": 0}})", Tokens(kMaxSequenceLength + 1)),
            "the sequence has 65537 tokens, but the limit is 65536"}})
    EXPECT_FAILS(read("{\"ids\": [1], \"label\": 1}\n" + second), "r.jsonl:2: " + message);
  EXPECT_FAILS(read(R"({"ids": [1, 2], "label": [0]})"), "one for each of the 2 tokens");
  EXPECT_FAILS(read("\n"), "r.jsonl has no rows");
  EXPECT_FAILS(read("text,label\na,1\n,0\n", "r.csv"), "r.csv:3: the sequence is empty");
}

TEST_F(RaggedRows, AreReadOrRefusedWhateverIsDamaged) {
  std::mt19937 random(3);
  const std::string whole = R"({"text": "a b", "label": ["x", -100, "y"]})"
                            "\n"
                            R"({"text": "\u00e9", "label": ["x"]})";
  int refusals = 0;
  for (int trial = 0; trial < 300; ++trial)
    refusals += refuses([&] { read(damage(whole, random)); }) ? 1 : 0;
  EXPECT_GT(refusals, 200);
  EXPECT_LT(refusals, 300);
}

TEST_F(RaggedRows, EachEnterOneBatchOfAnEpochWhateverStepsCameBefore) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    // A row's first id is its number.
    std::vector<Tokens> rows(1 + random() % 60);
    std::string content;
    for (int32_t row = 0; row < std::ssize(rows); ++row) {
      rows[row].assign(1 + random() % (1 + random() % 70), row);
      content += fmt::format("{{\"ids\": {}, \"label\": {}}}\n", rows[row], row % 3);
    }
    const auto batch = static_cast<int64_t>(1 + random() % 7);
    const bool shuffled = random() % 2 == 0;
    const Data data = read(content, "r.jsonl", batch);
    const std::vector<int64_t> &buckets = dataset.inputs.front()->buckets;
    StepOrder order(data.train, batch, shuffled, trial);
    std::vector<std::vector<int32_t>> epochs(2);
    for (int64_t step = 0; step < 2 * order.stepsPerEpoch(); ++step) {
      const auto [bucket, members] = order.batchOf(step);
      StepOrder fresh(data.train, batch, shuffled, trial);
      EXPECT_EQ(fresh.batchOf(step).rows, bucket);
      EXPECT_TRUE(std::ranges::equal(fresh.batchOf(step).members, members));
      EXPECT_LE(std::ssize(members), batch);
      for (const uint32_t member : members) {
        const Tokens found = paddedRow(bucket->inputs[0], member);
        Tokens expected = rows[epochs[step / order.stepsPerEpoch()].emplace_back(found[0])];
        expected.resize(*std::ranges::lower_bound(buckets, std::ssize(expected)),
                        schema::kPaddingToken);
        EXPECT_EQ(found, expected);
        EXPECT_EQ(bucket->target.array->at(member), found[0] % 3);
        EXPECT_EQ(bucket->lines[member], found[0] + 1);
      }
    }
    if (rows.size() > 12)
      EXPECT_EQ(epochs[0] != epochs[1], shuffled);
    for (const std::vector<int32_t> &epoch : epochs) {
      EXPECT_EQ(epoch.size(), rows.size());
      EXPECT_EQ(std::set(epoch.begin(), epoch.end()).size(), rows.size());
    }
  }
}

int64_t positionsInEpoch(const Tokens &lengths, const std::vector<int64_t> &buckets,
                         int64_t batch) {
  std::map<int64_t, int64_t> rows;
  for (const int32_t length : lengths)
    ++rows[*std::ranges::lower_bound(buckets, length)];
  int64_t positions = 0;
  for (const auto &[length, count] : rows)
    positions += (count + batch - 1) / batch * batch * length;
  return positions;
}

TEST(ChosenBuckets, AreTheBestOfTheirNumberAndAnotherWouldSaveLittle) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    Tokens lengths(1 + random() % 80);
    for (int32_t &length : lengths)
      length = static_cast<int32_t>(1 + random() % (1 + random() % 56));
    lengths.push_back(56);
    const auto batch = static_cast<int64_t>(1 + random() % 8);
    const std::vector<int64_t> chosen = chooseBuckets(lengths, batch);
    ASSERT_EQ(chosen.back(), 56);
    const int64_t cost = positionsInEpoch(lengths, chosen, batch);
    for (unsigned subset = 0; subset < 64; ++subset) {
      std::vector<int64_t> other;
      for (int64_t bit = 0; bit < 7; ++bit)
        if (bit == 6 || (subset >> bit & 1) != 0)
          other.push_back(8 * (bit + 1));
      if (other.size() <= chosen.size())
        EXPECT_GE(positionsInEpoch(lengths, other, batch), cost);
      else if (other.size() == chosen.size() + 1)
        EXPECT_GT(10 * positionsInEpoch(lengths, other, batch), 9 * cost);
    }
  }
}

/// Windows of two among a few values, so that many are equal in their input or target alone.
Rows randomWindows(std::mt19937 &random, int64_t count) {
  std::vector<float> values(count + 2);
  std::vector<uint8_t> labels(count + 2);
  for (size_t row = 0; row < values.size(); ++row) {
    values[row] = std::array{0.0F, -0.0F, 1.0F}[random() % 3];
    labels[row] = random() % 2;
  }
  Rows rows{"windows", {Feed(Array{{count + 2}, values})}, Feed(Array{{count + 2}, labels})};
  rows.inputs[0].length = 2;
  rows.target.offset = 2;
  return rows;
}

TEST(RepeatedRows, AreThoseWithTheSameBitsInEveryFeed) {
  std::mt19937 random(6);
  const Rows rows = randomWindows(random, 200);
  const auto contentOf = [&](uint32_t row) {
    const Array &input = *rows.inputs[0].array;
    return fmt::format("{} {} {}", input.at(row), input.at(row + 1),
                       rows.target.array->at(row + 2));
  };
  DistinctRows reducer(rows);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<uint32_t> batch(1 + random() % 40);
    std::vector<uint32_t> firsts;
    std::map<std::string, uint32_t> counts;
    for (uint32_t &row : batch) {
      row = random() % 200;
      if (counts[contentOf(row)]++ == 0)
        firsts.push_back(row);
    }
    ASSERT_TRUE(std::ranges::equal(reducer.of(batch), firsts));
    for (size_t slot = 0; slot < firsts.size(); ++slot)
      EXPECT_EQ(reducer.counts()[slot], counts[contentOf(firsts[slot])]);
  }
}

TEST(RepeatedRows, AreMergedOnlyWhereThatIsAllowedAndPays) {
  std::mt19937 random(7);
  Split split{std::make_shared<Rows>(randomWindows(random, 200)), {}};
  for (uint32_t row = 0; row < 200; ++row)
    split.members.push_back(row);
  schema::EntryT entry;
  entry.flops = 1'000'000;
  EXPECT_FALSE(findRepeats(split, entry, 10, schema::Dedup::WhereBitsStay));
  entry.treats_rows_alike = true;
  EXPECT_FALSE(findRepeats(split, entry, 10, schema::Dedup::Nowhere));
  EXPECT_FALSE(findRepeats(split, entry, 200, schema::Dedup::WhereBitsStay));
  const auto repeats = findRepeats(split, entry, 10, schema::Dedup::WhereBitsStay);
  ASSERT_TRUE(repeats);
  EXPECT_EQ(repeats->distinct.size(), 3 * 3 * 2);
  EXPECT_EQ(RepeatSurvey(split, 10, 1000).verdict, RepeatSurvey::Verdict::RowsAreCheap);
  EXPECT_EQ(RepeatSurvey(repeats->distinct, 10, entry.flops).verdict,
            RepeatSurvey::Verdict::FewRepeats);
}

} // namespace
} // namespace voltaic::rt
