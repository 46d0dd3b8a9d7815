#!/usr/bin/env bash
# Counts the instructions for each row of the `tasks` benchmark with callgrind, here and at an earlier
# commit. Both run today's benchmark. Usage: benches/instructions.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$(git rev-parse --short "${1:?which commit to compare with}")
work=$(realpath -m "${CARGO_TARGET_DIR:-target}/instructions")
export CARGO_TARGET_DIR=$work/target
ulimit -n "$(ulimit -Hn)"

# Takes a name, and a command that writes a tar of the library. Prints each row's name and count.
count() {
    local tree=$work/$1
    rm -rf "$tree" && mkdir -p "$tree"
    "${@:2}" | tar -x --touch -C "$tree"
    cp -r Cargo.toml Cargo.lock README.md benches examples "$tree"
    cd "$tree"
    # callgrind slows a program about a hundredfold. The dispatcher paces itself by the processor's ticks,
    # so they are slowed to match, or it would look at timers and descriptors after nearly every turn.
    grep -q 'return 2_500_000_000;' src/sys/ticks.rs
    sed -i 's/return 2_500_000_000;/return 250_000_000_000;/' src/sys/ticks.rs
    program=$(cargo bench --bench tasks --no-run 2>&1 | sed -n 's/.*Executable .*(\(.*\))/\1/p')
    COUNTING=1 valgrind --quiet --tool=callgrind --dump-instr=yes --dump-before=tasks::measure::boundary \
        --callgrind-out-file=counts "$program" operations bystanders 2>rows >/dev/null
    # Every second count lies between the two boundaries of a loop.
    local part=0
    grep '^counted' rows | while IFS=$'\t' read -r _ name steps; do
        part=$((part + 2))
        awk -v name="$name" -v steps="$steps" '/^totals:/ { printf "%s\t%.1f\n", name, $2 / steps }' "counts.$part"
    done
}

before=$(count before git archive "$commit" src)
after=$(count after tar -c src)
printf '| Instructions | At %s | Now | Ratio |\n|---|--:|--:|--:|\n' "$commit"
paste <(echo "$before") <(echo "$after") | awk -F'\t' '{ printf "| %s | %s | %s | %.3f |\n", $1, $2, $4, $4 / $2 }'
