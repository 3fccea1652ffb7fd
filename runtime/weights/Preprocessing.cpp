#include "runtime/weights/Preprocessing.h"

#include "runtime/abi/Fields.h"
#include "runtime/data/Adopt.h"
#include "runtime/data/Columns.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Formats.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "schema/checkpoint_generated.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace voltaic::rt {
namespace {

Json idsToJson(const schema::PreprocessingT &preprocessing) {
  Json all = Json::array();
  for (const auto &ids : preprocessing.ids)
    all.push_back({{"column", ids->column}, {"place", ids->place}, {"values", ids->values}});
  return all;
}

/// Unlike `Json`, it finds a key among many in logarithmic time.
using SortedJson = nlohmann::json;

/// Returns -1 unless the value is a whole number that can count rows or columns.
int64_t countOf(const SortedJson &number) {
  return number.is_number_unsigned() && number.get<uint64_t>() <= INT32_MAX ? number.get<int64_t>()
                                                                            : -1;
}

schema::PreprocessingT fromJson(const SortedJson &json) {
  schema::PreprocessingT preprocessing;
  const auto read = [&](const char *name, auto &field) {
    if (json.contains(name))
      json.at(name).get_to(field);
  };
  read("input_names", preprocessing.input_names);
  read("target_names", preprocessing.target_names);
  read("labels", preprocessing.labels);
  read("characters", preprocessing.characters);
  read("words", preprocessing.words);
  read("column_uses", preprocessing.column_uses);
  read("raw_inputs", preprocessing.raw_inputs);
  read("initial", preprocessing.initial);
  preprocessing.window = countOf(json.value("window", SortedJson(0U)));
  for (const SortedJson &item : json.value("ids", SortedJson::array())) {
    auto &ids = *preprocessing.ids.emplace_back(std::make_unique<schema::VocabularyT>());
    item.at("column").get_to(ids.column);
    ids.place = countOf(item.at("place"));
    item.at("values").get_to(ids.values);
  }
  for (const SortedJson &item : json.value("statistics", SortedJson::array())) {
    auto &statistics =
        *preprocessing.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
    item.at("mean").get_to(statistics.mean);
    item.at("deviation").get_to(statistics.deviation);
    statistics.offset = item.value("offset", std::vector<float>());
    if (item.contains("axis"))
      statistics.axis = countOf(item.at("axis")) < 0 ? INT32_MAX : countOf(item.at("axis"));
  }
  return preprocessing;
}

/// Whether training could have produced this preprocessing.
bool isPossible(const schema::PreprocessingT &preprocessing) {
  std::set<int64_t> places;
  for (const auto &ids : preprocessing.ids)
    if (ids->place < 0 || !places.insert(ids->place).second)
      return false;
  const auto isFinite = [](float number) { return std::isfinite(number); };
  for (const auto &input : preprocessing.statistics)
    if (!std::ranges::all_of(input->mean, isFinite) ||
        !std::ranges::all_of(input->offset, isFinite) || input->axis == INT32_MAX ||
        (!input->offset.empty() && input->offset.size() != input->mean.size()) ||
        !std::ranges::all_of(input->deviation,
                             [](float size) { return std::isnormal(size) && size > 0; }))
      return false;
  return preprocessing.window >= 0;
}

} // namespace

std::string preprocessingToText(const schema::PreprocessingT &preprocessing) {
  Json statistics = Json::array();
  for (const auto &input : preprocessing.statistics) {
    Json item = {{"mean", input->mean}, {"deviation", input->deviation}};
    if (input->axis >= 0)
      item["axis"] = input->axis;
    if (!input->offset.empty())
      item["offset"] = input->offset;
    statistics.push_back(std::move(item));
  }
  Json json = Json::object();
  const auto write = [&](const char *name, Json field) {
    if (!field.empty())
      json[name] = std::move(field);
  };
  write("input_names", preprocessing.input_names);
  write("target_names", preprocessing.target_names);
  write("labels", preprocessing.labels);
  write("characters", preprocessing.characters);
  write("words", preprocessing.words);
  write("ids", idsToJson(preprocessing));
  write("statistics", statistics);
  if (preprocessing.window > 0)
    json["window"] = preprocessing.window;
  if (!preprocessing.column_uses.empty())
    json["column_uses"] = preprocessing.column_uses;
  if (preprocessing.raw_inputs)
    json["raw_inputs"] = true;
  if (preprocessing.initial)
    json["initial"] = true;
  return json.empty() ? "" : toText(json);
}

SavedPreprocessing readPreprocessing(const std::filesystem::path &path) {
  const std::filesystem::path file = weightFilesOf(path).front();
  if (startsWith(file, kVoltMagic) || startsWith(file, kGgufMagic))
    return std::nullopt;
  return preprocessingFromText(isCheckpoint(file) ? readCheckpointIndex(file).preprocessing
                                                  : readSafetensorsPreprocessing(file),
                               file);
}

SavedPreprocessing preprocessingFromText(const std::string &text,
                                         const std::filesystem::path &file) {
  if (text.empty())
    return std::nullopt;
  SavedPreprocessing saved;
  try {
    saved = fromJson(parseJson<SortedJson>(text));
  } catch (const Json::exception &) {
    saved.reset();
  }
  if (!saved || !isPossible(*saved))
    fail("{} is damaged: the numberings and statistics saved with it cannot be read",
         file.string());
  return saved;
}

schema::PreprocessingT choosePreprocessing(const SavedPreprocessing &saved,
                                           const schema::DatasetT *dataset) {
  schema::PreprocessingT known = saved.value_or(schema::PreprocessingT());
  if (dataset && dataset->standardize && known.statistics.empty() && !takesRawInputs(known))
    fail("`{}` is standardized, but the weights have no statistics; they get them by training on "
         "it, for which `epochs 0` is enough",
         dataset->name);
  known.raw_inputs = known.initial = false;
  if (dataset && preprocessingToText(known).empty())
    known = schema::preprocessingOf(*dataset);
  // The first release did not save the places of the columns.
  if (dataset && known.column_uses.empty() &&
      known.input_names == schema::preprocessingOf(*dataset).input_names)
    known.column_uses = usesOf(*dataset);
  return known;
}

} // namespace voltaic::rt
