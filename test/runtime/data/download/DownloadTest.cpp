#include "runtime/data/Fetch.h"
#include "runtime/support/Sha256.h"
#include "test/runtime/Fixture.h"
#include "test/runtime/data/download/LoopbackServer.h"

#include <atomic>
#include <future>

namespace voltaic::rt {
namespace {

using testing::UnorderedElementsAre;

constexpr std::string_view kDigits = "0123456789";

std::string reply(std::string_view body, std::string_view status = "200 OK",
                  std::string_view header = "") {
  return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}", status,
                     header, body.size(), body);
}

std::string redirect(std::string_view place) {
  return reply("moved", "302 Found", fmt::format("Location: {}\r\n", place));
}

std::string cutShort(std::string bytes, size_t lost) {
  bytes.resize(bytes.size() - lost);
  return bytes;
}

std::string publishedAnswer(const std::string &path, const std::string & = {}) {
  return reply(path.ends_with("letters") ? "abc" : kDigits);
}

std::string digitsFrom(size_t first) {
  return reply(kDigits.substr(first), "206 Partial Content",
               fmt::format("Content-Range: bytes {}-9/10\r\n", first));
}

class Downloads : public InScratchFolder {
protected:
  Downloads() {
    setenv("VOLTAIC_DATA", "", 1);
    setenv("XDG_CACHE_HOME", "cache", 1);
    setenv("no_proxy", "*", 1);
  }

  /// Goes online only together with a mirror, so that no publisher can be asked.
  void serve(LoopbackServer::Answer answer) {
    server.emplace(std::move(answer));
    setenv("VOLTAIC_MIRROR", server->address().c_str(), 1);
    setenv("VOLTAIC_OFFLINE", "0", 1);
  }

  void serveAlways(const std::string &bytes) {
    serve([=](auto &, auto &) { return bytes; });
  }

  /// Makes the set an archive of its files, among others.
  void serveArchive(size_t lostBytes = 0) {
    std::mt19937 random(1);
    std::string noise(size_t{1} << 18, ' ');
    std::ranges::generate(noise, [&] { return static_cast<char>(random()); });
    put("top/readme", "unwanted");
    put("top/letters", "abc");
    put("top/deeper/digits", noise);
    // NOLINTNEXTLINE(bugprone-command-processor): a fixed command, for an archive by real tar.
    ASSERT_EQ(std::system("tar -czf all.tar.gz top/readme top/letters top/deeper"), 0);
    const std::string archive = cutShort(readFile("all.tar.gz"), lostBytes);
    Sha256 digest;
    digest.add(archive.data(), archive.size());
    set.published = {{"all.tar.gz", "", "SHA-256", digest.finishAsHex(), archive.size()}};
    serveAlways(reply(archive));
  }

  static std::vector<std::string> cached(const fs::path &folder = "set") {
    std::vector<std::string> names;
    for (const auto &entry : fs::directory_iterator(folder))
      if (entry.path().filename() != ".lock" && !fs::is_empty(entry))
        names.push_back(entry.path().filename());
    return names;
  }

  std::optional<LoopbackServer> server;
  NamedSet set{"toy",
               {"letters", "digits"},
               "",
               "",
               {{"letters", "", "MD5", "900150983cd24fb0d6963f7d28e17f72", 3},
                {"digits", "", "SHA-256",
                 "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882", 10}}};
};

TEST_F(Downloads, AreCheckedAndKept) {
  serve(publishedAnswer);
  EXPECT_THAT(stderrOf([&] { fetch(set, "set"); }),
              HasSubstr("downloading " + server->address() + "/toy/letters\n"));
  fetch(set, "set");
  EXPECT_EQ(readFile("set/letters"), "abc");
  EXPECT_EQ(readFile("set/digits"), kDigits);
  EXPECT_THAT(server->paths(), ElementsAre("/toy/letters", "/toy/digits"));
}

TEST_F(Downloads, ComeFromThePublisherUnlessThereIsAMirror) {
  serve(publishedAnswer);
  unsetenv("VOLTAIC_MIRROR");
  for (PublishedFile &file : set.published)
    file.address = fmt::format("{}/publisher/{}", server->address(), file.name);
  fetch(set, "set");
  setenv("VOLTAIC_MIRROR", (server->address() + "/mirror/").c_str(), 1);
  fs::remove("set/digits");
  fetch(set, "set");
  EXPECT_THAT(server->paths(),
              ElementsAre("/publisher/letters", "/publisher/digits", "/mirror/toy/digits"));
  setenv("VOLTAIC_MIRROR", "some/folder", 1);
  EXPECT_FAILS(fetch(set, "other"), "must begin with http:// or https://");
}

TEST_F(Downloads, DoNotHappenOffline) {
  serve(publishedAnswer);
  setenv("VOLTAIC_OFFLINE", "1", 1);
  EXPECT_FAILS(fetch(set, "set"), "VOLTAIC_OFFLINE is set");
  EXPECT_THAT(server->paths(), IsEmpty());
}

TEST_F(Downloads, FollowRedirects) {
  serve([](const std::string &path, auto &) {
    return path.starts_with("/new/new") ? publishedAnswer(path) : redirect("/new" + path);
  });
  fetch(set, "set");
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, GiveUpOnEndlessRedirectsAndThoseToFiles) {
  serveAlways(redirect("/again"));
  EXPECT_FAILS(fetch(set, "set"), "redirects");
  serveAlways(redirect("file://" + fs::absolute(put("letters", "abc")).string()));
  EXPECT_FAILS(fetch(set, "set"), "Protocol \"file\"");
  EXPECT_THAT(cached(), IsEmpty());
}

TEST_F(Downloads, GoOnFromWhereAConnectionWasCut) {
  serve([](const std::string &path, const std::string &request) {
    if (request.find("Range: bytes=6-") != std::string::npos)
      return digitsFrom(6);
    return cutShort(publishedAnswer(path), path.ends_with("digits") ? 4 : 0);
  });
  fetch(set, "set");
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, KeepTheWholeFilesWhenAConnectionIsCutForGood) {
  serve([](const std::string &path, auto &) {
    return cutShort(publishedAnswer(path), path.ends_with("digits") ? 4 : 0);
  });
  EXPECT_FAILS(fetch(set, "set"), "with 4 bytes");
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "digits.unfinished"));
  // This server can send only the whole, so the download starts again.
  serve(publishedAnswer);
  fetch(set, "set");
  EXPECT_THAT(server->paths(), ElementsAre("/toy/digits", "/toy/digits"));
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "digits"));
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, GoOnInALaterRunFromWhereTheyWereCut) {
  serve([](const std::string &path, const std::string &request) {
    if (request.find("Range:") != std::string::npos)
      return reply("", "503 Service Unavailable");
    return cutShort(publishedAnswer(path), path.ends_with("digits") ? 4 : 0);
  });
  EXPECT_FAILS(fetch(set, "set"), "503");
  EXPECT_FAILS(fetch(set, "set"), "503");
  serve([](auto &, const std::string &request) {
    return request.find("Range: bytes=6-") != std::string::npos ? digitsFrom(6)
                                                                : reply("", "404 Not Found");
  });
  EXPECT_THAT(stderrOf([&] { fetch(set, "set"); }), HasSubstr("/toy/digits, after the first "));
  EXPECT_THAT(server->paths(), ElementsAre("/toy/digits"));
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "digits"));
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, StartAgainIfTheEarlierPartIsWrong) {
  serve([](const std::string &path, const std::string &request) {
    if (request.find("Range: bytes=5-") != std::string::npos)
      return digitsFrom(5);
    return request.find("Range:") == std::string::npos ? publishedAnswer(path)
                                                       : reply("", "416 Range Not Satisfiable");
  });
  for (const char *earlier : {"01x34", "012345678x", "0123456789 and more"}) {
    fs::remove("set/digits");
    put("set/digits.unfinished", earlier);
    fetch(set, "set");
    EXPECT_EQ(readFile("set/digits"), kDigits) << earlier;
  }
}

TEST_F(Downloads, AskForNothingIfAllHadArrived) {
  put("set/digits.unfinished", kDigits);
  serve(publishedAnswer);
  fetch(set, "set");
  EXPECT_THAT(server->paths(), ElementsAre("/toy/letters"));
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, RefuseOtherContent) {
  serveAlways(reply("abd"));
  EXPECT_FAILS(fetch(set, "set"),
               "/toy/letters is not the published file: its 3 bytes have the MD5 4911e516");
  serveAlways(reply("abcd"));
  EXPECT_FAILS(fetch(set, "set"), "is not the published file: it has more than 3 bytes");
  serveAlways(reply("abc", "404 Not Found"));
  EXPECT_FAILS(fetch(set, "set"), "404");
  EXPECT_THAT(cached(), IsEmpty());
}

TEST_F(Downloads, NameAFolderThatCannotBeMade) {
  serve(publishedAnswer);
  EXPECT_FAILS(fetch(set, put("file", "") + "/set"), "cannot create file/set: Not a directory");
}

TEST_F(Downloads, UnpackOnlyTheSetsFiles) {
  serveArchive();
  fetch(set, "set");
  fetch(set, "set");
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "digits"));
  EXPECT_EQ(readFile("set/digits"), readFile("top/deeper/digits"));
  EXPECT_THAT(server->paths(), ElementsAre("/toy/all.tar.gz"));
  set.files.emplace_back("absent");
  EXPECT_FAILS(fetch(set, "set"), "all.tar.gz lacks absent");
}

TEST_F(Downloads, LeaveNoHalfFileFromATruncatedArchive) {
  serveArchive(/*lostBytes=*/1000);
  EXPECT_FAILS(fetch(set, "set"), "cannot unpack " + server->address() + "/toy/all.tar.gz");
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "all.tar.gz.unfinished"));
}

TEST_F(Downloads, HappenOnceForAllWhoAskAtTheSameTime) {
  // Each has a descriptor of its own for the lock, as a process would.
  constexpr int kAskers = 8;
  std::atomic<int> started = 0;
  serve([&](const std::string &path, auto &) {
    while (started < kAskers)
      std::this_thread::yield();
    return publishedAnswer(path);
  });
  std::vector<std::future<std::string>> contents;
  for (int asker = 0; asker < kAskers; ++asker)
    contents.push_back(std::async(std::launch::async, [&] {
      ++started;
      fetch(set, "set");
      return readFile("set/digits");
    }));
  for (auto &content : contents)
    EXPECT_EQ(content.get(), kDigits);
  EXPECT_THAT(server->paths(), ElementsAre("/toy/letters", "/toy/digits"));
}

TEST_F(Downloads, StartAgainAfterAKill) {
  put("set/.lock", "");
  put("set/digits.unfinished", "01234");
  serve(publishedAnswer);
  fetch(set, "set");
  EXPECT_THAT(cached(), UnorderedElementsAre("letters", "digits"));
  EXPECT_EQ(readFile("set/digits"), kDigits);
}

TEST_F(Downloads, CompleteANamedSetOrSayHowToDoSoByHand) {
  if (fs::exists("/usr/share/datasets/mnist"))
    GTEST_SKIP() << "this system has a copy of MNIST";
  serveAlways(reply("<html>Please log in</html>"));
  schema::DatasetT dataset;
  dataset.kind = schema::DatasetKind::Named;
  dataset.named = "mnist";
  put("cache/voltaic/datasets/mnist/train-images-idx3-ubyte.gz", "");
  EXPECT_FAILS(loadData(dataset, 0), "not d53e105ee54ea40749a09fcbcd1e9432\n  to supply them");
  EXPECT_THAT(server->paths(), ElementsAre("/mnist/train-labels-idx1-ubyte.gz"));
}

} // namespace
} // namespace voltaic::rt
