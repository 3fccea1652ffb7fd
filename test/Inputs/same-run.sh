# same-run.sh A B: two run folders hold the same result, byte for byte.
set -e
cmp "$1/weights.safetensors" "$2/weights.safetensors"
cmp "$1/metrics.jsonl" "$2/metrics.jsonl"
fingerprint=$(grep -E '"fingerprint": "[0-9a-f]{64}"' "$1/manifest.json")
grep -qF "$fingerprint" "$2/manifest.json"
