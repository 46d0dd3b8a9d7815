# Sourced. Starts nginx on loopback, serving the folder $site at the base URLs $http, $https and $http2, which offers
# HTTP/2 over TLS. Under /slow/ the same files come at 64 KiB/s, /moved/ redirects to https, and /put/ takes uploads.

source "$(dirname "${BASH_SOURCE[0]}")/loopback.sh"
site=$scratch/site
mkdir "$site"
mkdir -m 777 "$scratch/put"
chmod 755 "$scratch"

http_port=$(free_port) https_port=$(free_port) http2_port=$(free_port) stingy_port=$(free_port)
http=http://127.0.0.1:$http_port https=https://localhost:$https_port http2=https://localhost:$http2_port
# It ends an HTTP/2 connection after ten requests.
stingy=https://localhost:$stingy_port
cat >"$scratch/nginx.conf" <<CONF
daemon off;
pid nginx.pid;
events { worker_connections 1024; }
http {
    log_format brief '\$status \$uri \$server_protocol \$connection';
    access_log access.log brief;
    sendfile on;
    log_not_found off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {
        listen 127.0.0.1:$http_port;
        listen 127.0.0.1:$https_port ssl;
        listen 127.0.0.1:$http2_port ssl http2;
        ssl_certificate $certificate;
        ssl_certificate_key $key;
        root $site;
        location /slow/ { alias $site/; limit_rate 64k; }
        location /put/ { root $scratch; dav_methods PUT; client_max_body_size 0; }
        location ~ ^/moved/(.*) { return 302 $https/\$1; }
    }
    server {
        listen 127.0.0.1:$stingy_port ssl http2;
        ssl_certificate $certificate;
        ssl_certificate_key $key;
        root $site;
        location /put/ { root $scratch; dav_methods PUT; }
        keepalive_requests 10;
    }
}
CONF
PATH=$PATH:/usr/sbin nginx -p "$scratch" -c nginx.conf -e stderr &
await_port "$http_port"
