# api.sh DEVICE: holds ./api to the command line, on a net.so that has been compiled.
set -e
voltaic-rt train net.so --run-dir whole --quiet | grep '^fingerprint' >fingerprint.txt
voltaic-rt train net.so --run-dir paused --quiet --stop-after 2 >/dev/null
./api "$1" >told.txt
test "$(grep -cxFf fingerprint.txt told.txt)" -eq 4
cmp own.safetensors whole/weights.safetensors
voltaic-rt eval net.so --weights own.ckpt >/dev/null
voltaic-rt eval net.so --weights own.safetensors | grep -xFf - told.txt
voltaic-rt infer net.so --weights own.safetensors --input rows.csv --output scores.npy
tail -c "$(wc -c <scores.bin)" scores.npy | cmp - scores.bin
