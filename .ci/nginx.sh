# Sourced. Starts nginx on loopback, serving $site, and stops it when the calling script exits.
#
# Sets: $scratch (a temporary folder), $site, $http and $https (base URLs), $certificate and $key.
# Under /slow/ the same files come at 64 KiB/s, and /moved/ redirects to https.

scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
site=$scratch/site certificate=$scratch/certificate.pem key=$scratch/key.pem
mkdir "$site"
chmod 755 "$scratch"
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

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE \
    -keyout "$key" -out "$certificate" 2>/dev/null

http_port=$(free_port) https_port=$(free_port)
http=http://127.0.0.1:$http_port https=https://localhost:$https_port
cat >"$scratch/nginx.conf" <<CONF
daemon off;
pid nginx.pid;
events { worker_connections 1024; }
http {
    log_format brief '\$status \$uri';
    access_log access.log brief;
    sendfile on;
    log_not_found off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {
        listen 127.0.0.1:$http_port;
        listen 127.0.0.1:$https_port ssl;
        ssl_certificate $certificate;
        ssl_certificate_key $key;
        root $site;
        location /slow/ { alias $site/; limit_rate 64k; }
        location ~ ^/moved/(.*) { return 302 $https/\$1; }
    }
}
CONF
PATH=$PATH:/usr/sbin nginx -p "$scratch" -c nginx.conf -e stderr &
await_port "$http_port"
