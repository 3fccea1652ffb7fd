#include "runtime/data/Sources.h"

#include "runtime/data/BatchOrder.h"
#include "runtime/support/Error.h"

namespace voltaic::rt {
namespace {

/// The validation rows are the same for every seed, so that runs can be compared on them.
constexpr Key kSplitKey = {0, 0};

int64_t validationRows(const schema::DatasetT &dataset, int64_t rows, Warnings &warnings) {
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

/// How many windows can start in a range of rows, and how far apart adjacent ones lie.
struct Spacing {
  Spacing(const schema::DatasetT &dataset, int64_t rows, std::string_view split) : starts(rows) {
    if (!schema::hasWindows(dataset) || rows == 0)
      return;
    const int64_t needed =
        dataset.context + (dataset.autoencodes ? 0 : std::max<int64_t>(dataset.horizon, 1));
    if (rows < needed)
      fail("the {} split of `{}` has a length of {}, but one window and its target need {}", split,
           dataset.name, rows, needed);
    starts = rows - needed + 1;
    step = dataset.context;
  }

  int64_t members() const { return (starts + step - 1) / step; }

  int64_t starts;
  int64_t step = 1;
};

Split splitOf(const schema::DatasetT &dataset, std::shared_ptr<const Rows> rows, int64_t first,
              const Spacing &spacing) {
  Split split{std::move(rows), {}, schema::hasWindows(dataset) ? spacing.starts : 0};
  for (int64_t member = 0; member < spacing.members(); ++member)
    split.members.push_back(first + member * spacing.step);
  return split;
}

std::shared_ptr<const Rows> arrange(const schema::DatasetT &dataset, Rows rows) {
  if (schema::hasWindows(dataset)) {
    for (Feed &input : rows.inputs)
      input.length = dataset.context;
    rows.target.length = dataset.horizon > 0 ? dataset.horizon : dataset.context;
    rows.target.offset = dataset.horizon > 0 ? dataset.context : 1;
  }
  if (dataset.autoencodes)
    rows.target = rows.inputs.front();
  return std::make_shared<Rows>(std::move(rows));
}

} // namespace

std::vector<int64_t> countSplits(const schema::DatasetT &dataset, Warnings &warnings) {
  const int64_t held = validationRows(dataset, dataset.rows, warnings);
  return {Spacing(dataset, dataset.rows - held, "training").members(),
          Spacing(dataset, held, "validation").members(),
          Spacing(dataset, dataset.test_rows, "test").members()};
}

void makeSplits(const schema::DatasetT &dataset, Sources sources, Data &data) {
  const std::shared_ptr<const Rows> rows = arrange(dataset, std::move(sources.main));
  const int64_t held = validationRows(dataset, rows->count(), data.warnings);
  const int64_t kept = rows->count() - held;
  data.train = splitOf(dataset, rows, 0, {dataset, kept, "training"});
  data.val = splitOf(dataset, rows, kept, {dataset, held, "validation"});
  if (held > 0 && dataset.shuffle && !schema::hasWindows(dataset)) {
    std::vector<uint32_t> &all = data.train.members;
    all.insert(all.end(), data.val.members.begin(), data.val.members.end());
    shuffle(all, kSplitKey);
    data.val.members.assign(all.begin() + kept, all.end());
    all.resize(kept);
  }
  if (!sources.test.inputs.empty()) {
    const Spacing spacing(dataset, sources.test.count(), "test");
    data.test = splitOf(dataset, arrange(dataset, std::move(sources.test)), 0, spacing);
  }
}

} // namespace voltaic::rt
