// Reads JSON Lines: an object on each line, with a sequence and its targets among its keys.
#include "runtime/data/SequenceFile.h"

#include "runtime/formats/TextFile.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

using Keys = std::vector<std::string>;
/// Unlike `Json`, it finds a key among many in logarithmic time.
using LineJson = nlohmann::json;

std::string showJson(const LineJson &value) { return excerpt(value.dump()); }

std::string listKeys(const LineJson &object) {
  Keys shown;
  for (const auto &item : object.items())
    shown.push_back(excerpt(item.key()));
  return shown.empty() ? "it has no keys" : "it has " + listSome(shown);
}

/// Returns the first of the `wanted` keys that the object has, as it is spelled there.
std::optional<std::string> findKey(const LineJson &object, const Keys &wanted) {
  for (const std::string &key : wanted) {
    if (object.contains(key))
      return key;
    for (auto item = object.begin(); item != object.end(); ++item)
      if (folded(item.key()) == folded(key))
        return item.key();
  }
  return std::nullopt;
}

class JsonLinesReader {
public:
  JsonLinesReader(const std::string &origin, const schema::PreprocessingT &preprocessing,
                  const schema::DatasetT *dataset, Tokenizing tokenizing)
      : preprocessing(preprocessing), dataset(dataset), result{{origin, tokenizing}} {}

  SequenceFile read(std::string_view text) {
    for (line = 1; !text.empty(); ++line) {
      const std::string_view content = trim(takeLine(text));
      if (!content.empty())
        add(parse(content));
    }
    if (shift() == schema::LabelShift::Unstated && labelsEachToken && labelsRepeatTokens &&
        !cells.empty())
      failAtRepeatedTokens(result.sequences.origin);
    for (size_t column = 0; column < targetKeys.size(); ++column)
      result.targets.push_back(column);
    result.sheet = std::make_unique<Sheet>(result.sequences.origin, targetKeys, std::move(cells),
                                           std::move(cellLines));
    return std::move(result);
  }

private:
  schema::LabelShift shift() const {
    return dataset ? dataset->label_shift : schema::LabelShift::Off;
  }

  template <typename... Args>
  [[noreturn]] void failHere(fmt::format_string<Args...> format, Args &&...args) const {
    fail("{}:{}: {}", result.sequences.origin, line,
         fmt::format(format, std::forward<Args>(args)...));
  }

  LineJson parse(std::string_view content) const {
    constexpr std::string_view kRemedy =
        R"(each line must be one whole object, such as {"text": "hello", "label": 1})";
    if (!isUtf8(content))
      failHere("this line is not UTF-8; save the file as UTF-8");
    if (nestsTooDeeply(content))
      failHere("this line nests more than {} deep; {}", kMaxJsonDepth, kRemedy);
    if (content.starts_with('['))
      failHere("this line begins a list; {}. `jq -c '.[]'` turns a list into such lines", kRemedy);
    LineJson object;
    try {
      object = LineJson::parse(content);
    } catch (const LineJson::parse_error &error) {
      if (error.byte > content.size())
        failHere("the JSON breaks off at the end of the line; {}", kRemedy);
      failHere("the JSON is malformed at byte {}, where it has {}; {}", error.byte,
               excerpt(content.substr(std::max<size_t>(error.byte, 1) - 1)), kRemedy);
    } catch (const LineJson::out_of_range &) {
      failHere("a number on this line is too large to be read; correct it or remove the row");
    }
    if (!object.is_object())
      failHere("{} is not an object; {}", excerpt(content), kRemedy);
    return object;
  }

  /// Finds the key `recorded` in training, or `given` by `property`, or else a `usual` one.
  std::string chooseKey(const LineJson &first, const std::string &recorded,
                        const std::string &given, const Keys &usual,
                        std::string_view property) const {
    Keys wanted = given.empty() ? usual : Keys{given};
    if (!recorded.empty())
      wanted.insert(wanted.begin(), recorded);
    if (const auto key = findKey(first, wanted))
      return *key;
    failHere("this line has no key {} ({}); {}", excerpt(wanted.front()), listKeys(first),
             recorded.empty() ? fmt::format("name the right one with `{}`", property)
                              : "name it as in the training file");
  }

  void chooseKeys(const LineJson &first) {
    const auto recorded = [](const Keys &names, size_t index) {
      return index < names.size() ? names[index] : "";
    };
    result.sequences.names = {chooseKey(first, recorded(preprocessing.input_names, 0),
                                        dataset ? dataset->text_col : "",
                                        {"text", "ids", "tokens", "input_ids"}, "text_col")};
    if (!dataset || dataset->autoencodes)
      return;
    for (const std::string &key : dataset->target_cols)
      targetKeys.push_back(chooseKey(first, recorded(preprocessing.target_names, targetKeys.size()),
                                     key, {}, "target_cols"));
    if (dataset->target_cols.empty()) {
      targetKeys = {chooseKey(first, recorded(preprocessing.target_names, 0), dataset->label_col,
                              {"label", "labels"}, "label_col")};
      labelsEachToken = first.at(targetKeys.front()).is_array();
    }
    if (shift() == schema::LabelShift::On && !labelsEachToken)
      failHere("`shift_labels` needs a list with a label for each token, but {} is none",
               excerpt(targetKeys.front()));
    if (std::ranges::count(targetKeys, result.sequences.names.front()) != 0)
      failHere("{} is both the sequence and a target; to predict it, write `targets inputs`",
               excerpt(result.sequences.names.front()));
  }

  const LineJson &valueAt(const LineJson &object, const std::string &key) const {
    const std::optional<std::string> found = object.contains(key) ? key : findKey(object, {key});
    if (!found)
      failHere("this line has no key {} ({}); add it or remove the row", excerpt(key),
               listKeys(object));
    const LineJson &value = object.at(*found);
    if (value.is_null())
      failHere("{} is null; fill it in or remove the row", excerpt(key));
    return value;
  }

  /// Adds a sequence, and returns its length before any truncation.
  size_t addSequence(const LineJson &value) {
    const std::string &key = result.sequences.names.front();
    if (value.is_string())
      return result.sequences.addText(line, value.get<std::string>());
    if (!value.is_array())
      failHere("{} is {}, but must be a text, or a list of ids or of words", excerpt(key),
               showJson(value));
    if (!value.empty() && std::ranges::all_of(value, &LineJson::is_string))
      return result.sequences.addWords(line, value.get<Keys>());
    std::vector<int32_t> ids;
    for (const LineJson &item : value) {
      const double id = item.is_number() ? item.get<double>() : -1;
      if (id < 0 || id >= INT32_MAX || id != std::trunc(id))
        failHere("item {} of {} is {}, but an id is a whole number from 0 to {}", ids.size() + 1,
                 excerpt(key), showJson(item), INT32_MAX - 1);
      ids.push_back(static_cast<int32_t>(id));
    }
    return result.sequences.addIds(line, ids);
  }

  void addCell(const std::string &key, const LineJson &value) {
    if (value.is_structured() || value.is_null())
      failHere("{} has {}, where one number or word must stand", excerpt(key), showJson(value));
    cells.push_back(value.is_string()
                        ? std::string(trim(withPlainSpaces(composed(value.get<std::string>()))))
                        : value.dump());
  }

  void addTokenLabels(const LineJson &labels, const LineJson &sequence, size_t length) {
    const std::string &key = targetKeys.front();
    if (!labels.is_array() || labels.size() != length)
      failHere("{} is {}, but a list of labels needs one for each of the {}", excerpt(key),
               labels.is_array() ? "a list of " + std::to_string(labels.size()) : showJson(labels),
               counted(static_cast<int64_t>(length), "token"));
    for (size_t place = 0; labelsRepeatTokens && place < length; ++place)
      labelsRepeatTokens = sequence.is_array() &&
                           (labels[place] == kIgnoredLabel || labels[place] == sequence[place]);
    const size_t first = shift() == schema::LabelShift::On ? 1 : 0;
    for (size_t place = first; place < first + result.sequences.lengths.back(); ++place) {
      result.counts.push_back(place < length && labels[place] != kIgnoredLabel);
      if (!result.counts.back())
        continue;
      addCell(key, labels[place]);
      cellLines.push_back(line);
    }
  }

  /// Throws if `attention_mask` shows that a tokenizer has padded the row.
  void refusePadding(const LineJson &object) const {
    const auto mask = object.find("attention_mask");
    if (mask != object.end() && mask->is_array() &&
        std::ranges::any_of(*mask, [](const LineJson &item) { return item == 0 || item == false; }))
      failHere("`attention_mask` marks padding, which would be read as tokens; save the rows with "
               "no padding, or remove that key to keep it");
  }

  void add(const LineJson &object) {
    if (result.sequences.names.empty())
      chooseKeys(object);
    const LineJson &sequence = valueAt(object, result.sequences.names.front());
    const size_t length = addSequence(sequence);
    if (sequence.is_array())
      refusePadding(object);
    if (labelsEachToken)
      return addTokenLabels(valueAt(object, targetKeys.front()), sequence, length);
    for (const std::string &key : targetKeys)
      addCell(key, valueAt(object, key));
    cellLines.push_back(line);
  }

  const schema::PreprocessingT &preprocessing;
  const schema::DatasetT *dataset;
  SequenceFile result;
  int64_t line = 0;
  Keys targetKeys;
  bool labelsEachToken = false;
  /// Whether every label so far, apart from ignored ones, has equalled its own token.
  bool labelsRepeatTokens = true;
  std::vector<std::string> cells;
  std::vector<int64_t> cellLines;
};

} // namespace

SequenceFile readJsonLines(const std::filesystem::path &file,
                           const schema::PreprocessingT &preprocessing,
                           const schema::DatasetT *dataset, Tokenizing tokenizing) {
  return JsonLinesReader(file.string(), preprocessing, dataset, tokenizing)
      .read(readTextFile(file));
}

} // namespace voltaic::rt
