# standin.sh SHARED [NAME=VALUE...] COMMAND...: `with-standin`, on a card that has passed the
# known-answer check. The check runs once for each build, with SHARED as its cache. What it leaves
# there is copied into the test's own cache.
set -e
shared=$1
shift
build=$(dirname "$(dirname "$(command -v voltaic)")")
(
  flock 9
  if [ ! -d "$shared" ] || [ "$build/bin/voltaic" -nt "$shared" ] ||
    [ "$build/test/standin/lib/libcuda.so.1" -nt "$shared" ]; then
    rm -rf "$shared" "$shared.new"
    XDG_CACHE_HOME=$shared.new with-standin voltaic doctor >"$shared.txt"
    grep -q '^known_answers *ok' "$shared.txt" || { cat "$shared.txt" >&2 && exit 1; }
    mv "$shared.new" "$shared"
  fi
  if [ ! -e "$XDG_CACHE_HOME/voltaic/gpu-passes" ]; then
    mkdir -p "$XDG_CACHE_HOME"
    cp -r "$shared/." "$XDG_CACHE_HOME"
  fi
) 9>"$shared.lock"
exec with-standin "$@"
