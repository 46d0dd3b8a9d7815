#!/usr/bin/env bash
# The downloader beside `curl --parallel` and aria2c, against nginx on loopback, writing to tmpfs.
# It needs nginx, curl, aria2c, GNU time and 1 GB free in /dev/shm. ROUNDS sets the turns each takes.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --quiet --release --example download
download=${CARGO_TARGET_DIR:-target}/release/examples/download
source .ci/nginx.sh
out=/dev/shm/$(basename "$scratch")

head -c $((2000 * 16384)) /dev/urandom | split -b 16384 -d -a 4 - "$site/small-"
head -c 1000000000 /dev/urandom >"$site/large"
sync
(cd "$site" && ls small-*) | sed "s|^|$http/|" >"$scratch/small"
echo "$http/large" >"$scratch/large"

# Prints a tool's name, wall seconds, CPU seconds and peak KiB for the list $2.
measure() {
    local list=$scratch/$2 TIMEFORMAT='%3R %3U %3S' command
    sed 's/^/url=/' "$list" >"$list.curl"
    case $1 in
    download) command=("$download" -q -j 50 -d "$out" -i "$list") ;;
    curl) command=(curl -sf --no-progress-meter --parallel --parallel-immediate --parallel-max 50
        --output-dir "$out" --remote-name-all -K "$list.curl") ;;
    aria2c) command=(aria2c -q -j 50 --file-allocation=none -d "$out" -i "$list") ;;
    esac
    mkdir "$out"
    { time /usr/bin/time -f %M -o "$scratch/peak" "${command[@]}"; } 2>"$scratch/times"
    cmp <(cat "$out"/*) <(cat "$site/$2"*)
    rm -r "$out"
    awk -v tool="$1" -v peak="$(<"$scratch/peak")" '{ print tool, $1, $2 + $3, peak }' "$scratch/times"
}

median() { awk -v tool="$1" -v column="$2" '$1 == tool { print $column }' "$scratch/figures" | sort -g |
    awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

echo '| Files | Tool | Wall time | CPU time | Peak memory |'
echo '|---|---|--:|--:|--:|'
for list in small large; do
    tools=(download curl aria2c)
    for round in $(seq "${ROUNDS:-9}"); do
        for turn in 0 1 2; do measure "${tools[(round + turn * (1 + round % 2)) % 3]}" $list; done
    done >"$scratch/figures"
    [ $list = small ] && title='2,000 of 16 KiB' || title='one of 1 GB'
    for tool in download curl aria2c; do
        printf '| %s | %s | %.3f s | %.3f s | %d MiB |\n' "$title" $tool \
            "$(median $tool 2)" "$(median $tool 3)" $((($(median $tool 4) + 512) / 1024))
    done
done
