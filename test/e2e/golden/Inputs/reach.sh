# reach.sh NAME FLAGS...: with these flags, `voltaic run` takes the program NAME.vt of this folder to
# the fingerprint in its first line.
set -ex
source=$(dirname "$0")/$1.vt
voltaic run "$source" --quiet "${@:2}" >reached.txt
diff <(head -n 1 "$source") <(sed -n 's/^fingerprint/# &/p' reached.txt)
