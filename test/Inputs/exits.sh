# exits.sh CODE COMMAND...: runs the command, with its errors on standard output.
expected=$1
shift
"$@" 2>&1
actual=$?
if [ "$actual" -ne "$expected" ]; then
  echo "expected exit code $expected, got $actual" >&2
  exit 1
fi
