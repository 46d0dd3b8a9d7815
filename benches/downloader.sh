#!/usr/bin/env bash
# The downloader beside `curl --parallel` and aria2c, against nginx on loopback, writing to tmpfs or into the folder INTO.
# It needs nginx, curl, aria2c, GNU time and 1 GB free. ROUNDS sets the turns each takes, and TOOLS and ROWS choose some.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --quiet --release --example download
download=${CARGO_TARGET_DIR:-target}/release/examples/download
source .ci/nginx.sh
out=${INTO:-/dev/shm}/$(basename "$scratch")-out
read -ra tools <<<"${TOOLS:-download curl aria2c}"

head -c $((2000 * 16384)) /dev/urandom | split -b 16384 -d -a 4 - "$site/small-"
head -c 1000000000 /dev/urandom >"$site/large"
sync

# Prints a tool's name, wall seconds, CPU seconds and peak KiB.
measure() {
    local list=$scratch/list TIMEFORMAT='%3R %3U %3S' command
    case $1 in
    download) command=("$download" -q -j 50 --cacert "$certificate" -d "$out" -i "$list") ;;
    curl) command=(curl -sf --no-progress-meter --parallel --parallel-max 50 --cacert "$certificate"
        --output-dir "$out" --remote-name-all -K "$list.curl")
        # With HTTP/2 on offer, it is quicker for curl to wait for one connection.
        [ "$server" = http2 ] || command+=(--parallel-immediate) ;;
    aria2c) command=(aria2c -q -j 50 --ca-certificate "$certificate" --file-allocation=none -d "$out" -i "$list") ;;
    esac
    mkdir "$out"
    (cd "$out" && seq -f '.other-%g' "$others" | xargs -r touch)
    { time /usr/bin/time -f %M -o "$scratch/peak" "${command[@]}"; } 2>"$scratch/times"
    cmp <(cat "$out"/*) <(cat "$site/$files"*)
    rm -r "$out"
    awk -v tool="$1" -v peak="$(<"$scratch/peak")" '{ print tool, $1, $2 + $3, peak }' "$scratch/times"
}

median() { sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }
column() { awk -v tool="$1" -v column="$2" '$1 == tool { print $column }' "$scratch/figures"; }
to_curl() { paste <(column "$1" "$2") <(column curl "$2") | awk '{ print $1 / $2 }' | median; }

echo '| Files | Server | Others in the folder | Tool | Wall, s | CPU, s | Peak, MiB | Wall to curl | CPU to curl |'
echo '|---|---|--:|---|--:|--:|--:|--:|--:|'
all_rows=({small,large}:{http:0,http:1000,https:0,http2:0})
for row in ${ROWS:-${all_rows[*]}}; do
    IFS=: read -r files server others <<<"$row"
    (cd "$site" && ls "$files"*) | sed "s|^|${!server}/|" >"$scratch/list"
    sed 's/^/url=/' "$scratch/list" >"$scratch/list.curl"
    for _ in $(seq "${ROUNDS:-9}"); do
        for tool in $(shuf -e "${tools[@]}"); do measure "$tool"; done
    done >"$scratch/figures"
    for tool in "${tools[@]}"; do
        printf '| %s | %s | %d | %s | %.3f | %.3f | %d | %.2f | %.2f |\n' "$files" "$server" "$others" "$tool" \
            "$(column "$tool" 2 | median)" "$(column "$tool" 3 | median)" \
            $((($(column "$tool" 4 | median) + 512) / 1024)) "$(to_curl "$tool" 2)" "$(to_curl "$tool" 3)"
    done
done
