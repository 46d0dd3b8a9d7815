# Sourced. What a check needs to start servers on loopback; they stop when its script exits.
#
# Sets: $scratch (a temporary folder), and $certificate and $key for "localhost".

scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
certificate=$scratch/certificate.pem key=$scratch/key.pem
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

await_port() {
    for _ in $(seq 300); do
        (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null && return
        sleep 0.1
    done
    echo "nothing listens on port $1" >&2
    return 1
}

# exits CODE COMMAND...
exits() {
    local code=0
    "${@:2}" || code=$?
    [ "$code" = "$1" ] || { echo "exit $code, not $1: ${*:2}" >&2; return 1; }
}

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE \
    -keyout "$key" -out "$certificate" 2>/dev/null
