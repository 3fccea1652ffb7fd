#include "runtime/data/Data.h"

#include "runtime/core/Error.h"
#include "runtime/data/Batches.h"
#include "runtime/data/Describe.h"
#include "runtime/data/Generated.h"
#include "runtime/data/NamedSets.h"
#include "runtime/data/Table.h"
#include "runtime/support/Sha256.h"

#include <numeric>

namespace voltaic::rt {
namespace {

using schema::DatasetKind;

/// The validation rows are the same for every seed, so that runs can be compared on them.
constexpr Key kSplitKey = {0, 0};

Split wholeSplit(Rows rows) {
  Split split;
  split.members.resize(rows.count);
  std::iota(split.members.begin(), split.members.end(), 0);
  split.rows = std::make_shared<Rows>(std::move(rows));
  return split;
}

int64_t validationRows(const schema::DatasetT &dataset, int64_t rows,
                       std::vector<std::string> &warnings) {
  const double share = dataset.val_split;
  if (!(share >= 0 && share <= 1))
    fail("`val_split` must be from 0 to 1, not {}", share);
  // The margin makes 0.29 of 100 rows 29, although the product of the doubles is just below.
  const auto count = static_cast<int64_t>(static_cast<double>(rows) * share + 1e-6);
  if (count >= rows)
    fail("`val_split {}` leaves none of the {} rows to train on", share, rows);
  if (count == 0 && share > 0)
    warnings.push_back(fmt::format(
        "`val_split {}` of {} rows is less than one row, so nothing is validated", share, rows));
  return count;
}

void splitOffValidation(const schema::DatasetT &dataset, Data &data) {
  const int64_t count = validationRows(dataset, data.train.size(), data.warnings);
  if (count == 0)
    return;
  std::vector<uint32_t> &members = data.train.members;
  if (dataset.shuffle)
    shuffle(members, kSplitKey);
  data.val = {data.train.rows, {members.end() - count, members.end()}};
  members.resize(members.size() - count);
}

void checkTestSource(const schema::DatasetT &dataset) {
  if (!dataset.test_source.empty() && dataset.kind != DatasetKind::Table)
    fail("`test_source` needs a table as `source`; dataset `{}` has a `type` instead",
         dataset.name);
}

} // namespace

std::vector<std::string> describeDataset(schema::DatasetT &dataset, const DatasetHints &hints) {
  checkTestSource(dataset);
  std::vector<std::string> warnings;
  if (dataset.kind == DatasetKind::Table)
    describeTable(dataset, hints, warnings);
  else if (dataset.kind == DatasetKind::Named)
    describeNamedSet(dataset, warnings);
  else
    describeGenerated(dataset, hints);
  validationRows(dataset, dataset.rows, warnings);
  return warnings;
}

Data loadData(const schema::DatasetT &dataset, int64_t seed) {
  checkTestSource(dataset);
  Data data;
  if (dataset.kind == DatasetKind::Table) {
    data.train = wholeSplit(readTable(dataset.source, dataset, data.warnings));
    if (!dataset.test_source.empty())
      data.test = wholeSplit(readTable(dataset.test_source, dataset, data.warnings));
  } else if (dataset.kind == DatasetKind::Named) {
    auto [train, test] = readNamedSet(dataset, data.warnings);
    data.train = wholeSplit(std::move(train));
    data.test = wholeSplit(std::move(test));
  } else {
    data.train = wholeSplit(generateRows(dataset, seed));
  }
  splitOffValidation(dataset, data);
  return data;
}

std::string Data::hash() const {
  Sha256 digest;
  for (const Rows *rows : {train.rows.get(), test.rows.get()}) {
    if (!rows)
      continue;
    digest.addCounted(rows->inputs);
    digest.addCounted(rows->pixels);
    digest.addCounted(rows->values);
    digest.addCounted(rows->labels);
  }
  return digest.finishAsHex();
}

} // namespace voltaic::rt
