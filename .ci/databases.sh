# Sourced after loopback.sh. Starts PostgreSQL and Redis, which stop when the script exits.
#
# Exports their addresses as $POSTGRES and $REDIS, and $POSTGRES_URL. `$RESTART POSTGRES` or `$RESTART REDIS` restarts one.

postgres_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
# PostgreSQL refuses to run as root.
as_owner=(env --chdir "$scratch/postgres")
mkdir "$scratch/postgres"
if [ "$(id -u)" = 0 ]; then
    chmod a+x "$scratch"
    chown nobody "$scratch/postgres"
    as_owner+=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi
# A debug build takes so long over SCRAM that a pool under timeouts would hardly get to its queries.
echo loopback >"$scratch/postgres/password"
chmod 644 "$scratch/postgres/password"
"${as_owner[@]}" "$postgres_bin/initdb" data --username turnwise --pwfile password --auth password \
    --no-locale --encoding UTF8 --no-sync >/dev/null

postgres_port=$(free_port) redis_port=$(free_port)
export POSTGRES=127.0.0.1:$postgres_port REDIS=127.0.0.1:$redis_port RESTART=$scratch/restart
export POSTGRES_URL=postgres://turnwise:loopback@$POSTGRES/postgres

# keep NAME COMMAND...: runs a server in a job, and again whenever it ends.
keep() {
    trap 'kill -INT "$(cat "$scratch/$1.pid")"; wait; exit' TERM
    while true; do
        "${@:2}" &>>"$scratch/$1.log" &
        echo $! >"$scratch/$1.pid"
        wait $! || sleep 1
    done
}
keep POSTGRES "${as_owner[@]}" "$postgres_bin/postgres" -D data -h 127.0.0.1 -p "$postgres_port" -k '' -F &
keep REDIS redis-server --bind 127.0.0.1 --port "$redis_port" --dir "$scratch" --save '' &

ready="until $postgres_bin/pg_isready -q -h 127.0.0.1 -p $postgres_port && redis-cli -p $redis_port ping &>/dev/null; do sleep 0.1; done"
cat >"$RESTART" <<END
#!/usr/bin/env bash
set -e
old=\$(cat "$scratch/\$1.pid")
kill -INT \$old
timeout 60 tail --pid \$old --sleep-interval 0.1 -f /dev/null
timeout 60 bash -c '$ready'
END
chmod +x "$RESTART"
timeout 60 bash -c "$ready"
